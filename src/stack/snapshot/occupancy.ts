import { memoize } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import type { NodeFacts } from '../../numa/admission/machine.js';
import { combine } from '../../numa/demand.js';
import { nodeRequests } from '../../numa/eligibility.js';
import { hasEnded } from './pod-index.js';
import type { Snapshot } from './snapshot.js';

/** What is known of the pods on one node. */
type Occupancy = Pick<NodeFacts, 'residents' | 'requested'>;

/** Returns a function that gives, for a node, the demand of each of its pods and the sum of their requests. */
export function occupancyOf({ workloadPods, requested }: Snapshot): (node: string) => Occupancy {
  if (!workloadPods) return (node) => ({ requested: requested?.get(node) });
  const byNode = groupBy(
    workloadPods.filter((pod) => !hasEnded(pod)),
    ({ node = '' }) => node,
  );
  const requestsOf = memoize(nodeRequests);
  return memoize((node) => {
    const residents = (byNode.get(node) ?? []).map(({ shape }) => shape.demand);
    return { residents, requested: combine(residents.map((demand) => requestsOf(demand))) };
  });
}
