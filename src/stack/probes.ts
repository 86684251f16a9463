import { all } from '../base/errors.js';
import { type Api, FIELD_MANAGER } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import { POD, PRIORITY_CLASS } from '../kube/kinds.js';
import { recommendedLabels } from '../kube/labels.js';
import { controllerOf, type KubeObject, managersOf } from '../kube/objects.js';
import { formatSelector } from '../kube/placement.js';
import type { Image } from './components/parts/images.js';

export const PROBE_COMPONENT = 'probe';
export const PROBE_LABELS = recommendedLabels('tasd-probe', PROBE_COMPONENT);

/** The image of the probe pods. Kubernetes' own tests use it, so it is published for every architecture. */
export const PROBE_IMAGE: Image = {
  repository: 'registry.k8s.io/e2e-test-images/busybox',
  variable: '',
  architectures: [],
  release: () => ({ tag: '1.36.1-1' }),
};

/** Finds the probe pods and PriorityClasses of any `tasd verify`, such as the ones that a killed run left behind. */
export async function findProbes(api: Api, namespace?: string): Promise<KubeObject[]> {
  const query = { labels: formatSelector({ matchLabels: PROBE_LABELS }), metadataOnly: true };
  // A user who may not list pods in all namespaces can have made probes only in their own namespace.
  const pods = api
    .list(POD, query)
    .catch(when([403], undefined))
    .then((everywhere) => everywhere ?? (namespace ? api.list(POD, { ...query, namespace }) : []));
  const found = await all([pods, api.list(PRIORITY_CLASS, query).catch(when([403], []))]);
  return found.flat().filter((live) => managersOf(live).includes(FIELD_MANAGER) && !controllerOf(live));
}
