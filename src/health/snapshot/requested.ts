import type { Api } from '../../kube/client/api.js';
import { POD } from '../../kube/kinds.js';
import type { Quantity } from '../../kube/quantity.js';
import type { Pod } from '../../kube/types.js';
import { combine, demandOf, type Requests } from '../../numa/demand.js';
import { nodeRequests } from '../../numa/eligibility.js';

/** What the pods on each node request in sum. It holds no pod, since a fleet has too many. */
export class Requested {
  readonly byNode = new Map<string, Map<string, Quantity>>();

  add({ spec, status }: Pod): void {
    if (!spec?.nodeName || status?.phase === 'Succeeded' || status?.phase === 'Failed') return;
    this.byNode.set(
      spec.nodeName,
      combine([this.byNode.get(spec.nodeName) ?? new Map(), nodeRequests(demandOf(spec))]),
    );
  }
}

export async function readRequested(api: Api): Promise<ReadonlyMap<string, Requests>> {
  const requested = new Requested();
  // A list that expires begins again, and must not count a pod twice.
  const seen = new Set<string | undefined>();
  const matching = (pod: Pod) => {
    if (!seen.has(pod.metadata.uid)) requested.add(pod);
    seen.add(pod.metadata.uid);
    return false;
  };
  await api.list<Pod>(POD, {
    fields: 'spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed',
    matching,
  });
  return requested.byNode;
}
