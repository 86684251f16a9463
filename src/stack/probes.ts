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

/** Kubernetes' own tests use it, so it is published for every architecture. */
export const PROBE_IMAGE: Image = {
  repository: 'registry.k8s.io/e2e-test-images/busybox',
  variable: '',
  architectures: [],
  release: () => ({ tag: '1.36.1-1' }),
};

/** The pods and priority classes of any `verify`, as a killed one leaves them. */
export async function findProbes(api: Api, namespace?: string): Promise<KubeObject[]> {
  const query = { labels: formatSelector({ matchLabels: PROBE_LABELS }), metadataOnly: true };
  // Whoever may not list pods everywhere can have made them only in their own namespace.
  const pods = api
    .list(POD, query)
    .catch(when([403], undefined))
    .then((everywhere) => everywhere ?? (namespace ? api.list(POD, { ...query, namespace }) : []));
  const found = await all([pods, api.list(PRIORITY_CLASS, query).catch(when([403], []))]);
  return found.flat().filter((live) => managersOf(live).includes(FIELD_MANAGER) && !controllerOf(live));
}
