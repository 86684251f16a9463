import { usageError } from '../base/errors.js';
import { nameSome } from '../base/text.js';
import type { Api } from '../kube/client/api.js';
import type { KubeObject } from '../kube/objects.js';

/** What tells one cluster of a fleet from another. */
export interface ClusterIdentity {
  readonly name: string;
  readonly server: string;
  /** The UID of kube-system, which lasts as long as the cluster. It is absent if it could not be read. */
  readonly uid?: string;
}

/** Reads a cluster's identity. An error is ignored here, since a cluster that does not answer fails its own run. */
export async function readIdentity(name: string, server: string, api: Api): Promise<ClusterIdentity> {
  const namespace = await api
    .read<KubeObject>('/api/v1/namespaces/kube-system', 'read Namespace kube-system')
    .catch(() => undefined);
  return { name, server, uid: namespace?.metadata.uid };
}

/** One proxy may serve many clusters at one address, so the address counts only where a UID is unknown. */
function refuseIfSame(first: ClusterIdentity, second: ClusterIdentity): void {
  const both = `${first.name} and ${second.name}`;
  if (first.uid && second.uid) {
    if (first.uid !== second.uid) return;
    throw usageError(
      `${both} are the same cluster: their kube-system namespaces have one UID.`,
      'Keep one of them in the fleet. If one cluster is a copy of the other, give each a run of its own.',
    );
  }
  if (first.server === second.server)
    throw usageError(
      `${both} have the same server address, so they seem to be the same cluster.`,
      'Keep one of them in the fleet. If they do differ, allow "get" on the namespace kube-system in both, so that tasd can tell.',
    );
}

/**
 * Refuses a fleet that has one cluster twice. Two runs on one cluster would overwrite each other's changes, and both
 * report success. Returns a warning if a cluster's UID could not be read.
 */
export function checkDistinct(clusters: readonly ClusterIdentity[]): string[] {
  for (const [index, first] of clusters.entries())
    for (const second of clusters.slice(index + 1)) refuseIfSame(first, second);
  const unknown = clusters.filter(({ uid }) => !uid).map(({ name }) => name);
  if (unknown.length === 0 || clusters.length === 1) return [];
  return [
    `The namespace kube-system could not be read in ${nameSome(unknown)}. So tasd compared only the server addresses, and may have missed a cluster that is in the fleet twice.`,
  ];
}
