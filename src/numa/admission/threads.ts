import type { Node, Pod } from '../../kube/types.js';

const MULTITHREADING = 'feature.node.kubernetes.io/cpu-hardware_multithreading';

/** How many threads a core of the node has, if a kubelet's refusal message or a label of NFD tells. */
export function threadsPerCore({ metadata }: Node, refusals: readonly Pod[]): number | undefined {
  const told = refusals
    .map(({ status }) => /cpus per core = (\d+)/i.exec(status?.message ?? '')?.[1])
    .find(Boolean);
  const label = metadata.labels?.[MULTITHREADING];
  if (told) return Number(told);
  return label === 'false'
    ? 1
    : label === 'true' && metadata.labels?.['kubernetes.io/arch'] === 'amd64'
      ? 2
      : undefined;
}
