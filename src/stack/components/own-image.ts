import type { Workload } from '../../kube/types.js';
import { COMPONENTS, UPDATERS } from './registry.js';

/** The image of a component's main container. It is found by name, since a patch may put a sidecar first. */
export function ownImage(workload: Workload, component: string): string {
  const own =
    UPDATERS.find(({ name }) => name === component)?.updater.program ??
    COMPONENTS.find(({ name }) => name === component)?.appName;
  const { containers } = workload.spec.template.spec;
  return (containers.find(({ name }) => name === own) ?? containers[0])?.image ?? '';
}
