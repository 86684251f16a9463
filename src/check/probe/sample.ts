import { maxBy } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { ONE } from '../../kube/quantity.js';
import type { Node } from '../../kube/types.js';
import { whyNotProbed } from './checks.js';
import type { Candidate } from './probe.js';

function roomOn({ node, topology }: Candidate): number {
  const free = (topology?.zones ?? []).map(({ available }) => Number((available.get('cpu') ?? 0n) / ONE));
  return whyNotProbed(node) ? -1 : Math.max(0, ...free);
}

/** Picks one node for each combination of pool and kubelet policies: the node with the most free CPUs in one zone. */
export function sampleOf(
  candidates: readonly Candidate[],
  poolOfNode: (node: Node) => string | undefined,
): Candidate[] {
  const kindOf = ({ node, topology }: Candidate) => {
    const managers = ['cpu', 'memory'].map((name) =>
      topology?.zones.some(({ allocatable }) => allocatable.get(name)),
    );
    return JSON.stringify([poolOfNode(node), topology?.policy, topology?.scope, managers]);
  };
  return [...groupBy(candidates, kindOf).values()].map((alike) => maxBy(alike, roomOn));
}
