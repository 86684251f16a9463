import type { Workload } from '../../kube/types.js';
import { COMPONENTS, UPDATERS } from './registry.js';

/** The image of a component's own container, which a sidecar may have been put ahead of. */
export function ownImage(workload: Workload, component: string): string {
  const own =
    UPDATERS.find(({ name }) => name === component)?.updater.program ??
    COMPONENTS.find(({ name }) => name === component)?.appName;
  const { containers } = workload.spec.template.spec;
  return (containers.find(({ name }) => name === own) ?? containers[0])?.image ?? '';
}
