import { annotatePods, shortHash } from '../../engine/state/template-hash.js';
import type { Api } from '../../kube/client/api.js';
import { DEPLOYMENT, is, TOPOLOGY } from '../../kube/kinds.js';
import { namesOf } from '../../kube/nodes.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Workload } from '../../kube/types.js';
import type { TopologyObject } from '../../numa/zones.js';
import { scheduler } from '../components/scheduler.js';
import { slimTopology } from '../updaters/topologies.js';

// A caching scheduler never sees a NodeResourceTopology that was created after it started. This pod annotation
// records the newest NRT at the time of a deploy.
const AS_OF = 'tasd/topology-as-of';

export function isScheduler(object: KubeObject): object is Workload {
  return is(object, DEPLOYMENT) && object.metadata.name === scheduler.appName;
}

/**
 * Annotates the pod template with the newest NRT, so that the first deploy after a node joins restarts the scheduler.
 */
export function stampTopology(
  deployment: Workload,
  live: Workload | undefined,
  topologies: readonly KubeObject[],
): Workload {
  const newest =
    topologies
      .map(({ metadata }) => metadata.creationTimestamp ?? '')
      .sort()
      .at(-1) ?? '';
  // Creation times are in whole seconds, so the UIDs tell apart the NRTs that were created in the same second.
  const uids = topologies
    .filter(({ metadata }) => metadata.creationTimestamp === newest)
    .map(({ metadata }) => metadata.uid)
    .sort();
  const old = live?.spec.template.metadata?.annotations?.[AS_OF] ?? '';
  const stamp = (old.split('/')[0] ?? '') > newest ? old : `${newest}/${shortHash(uids)}`;
  return annotatePods(deployment, { [AS_OF]: stamp });
}

export const FINGERPRINT_HINT =
  "Turn them on in the updater (for tasd's, --updater-pfp-enable), or deploy the scheduler with --reuse-config --sched-resync-period 0.";

export const METHOD_ATTRIBUTE = 'nodeTopologyPodsFingerprintMethod';

export function fingerprintIn({ attributes = [] }: TopologyObject): string | undefined {
  return attributes.find(({ name }) => name === 'nodeTopologyPodsFingerprint')?.value;
}

export function hasFingerprint(topology: TopologyObject): boolean {
  return !!fingerprintIn(topology);
}

/** Whether the NRT says that its fingerprint covers only the pods with exclusive resources. */
export function saysExclusiveOnly({ attributes = [] }: TopologyObject): boolean {
  return attributes.some(
    ({ name, value }) => name === METHOD_ATTRIBUTE && value === 'with-exclusive-resources',
  );
}

/** The nodes whose NodeResourceTopology has no fingerprint. */
export async function listUnfingerprinted(api: Api): Promise<string[]> {
  return namesOf(
    await api.list<TopologyObject>(TOPOLOGY, {
      matching: (each) => !hasFingerprint(each),
      slim: (each) => ({ ...slimTopology(each), zones: [] }),
    }),
  );
}
