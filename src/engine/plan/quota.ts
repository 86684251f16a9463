import { parseQuantity, type Quantity, sum } from '../../kube/quantity.js';
import type { Workload } from '../../kube/types.js';

// A quota counts the old pods too. So its refusal of a new pod may end as soon as an old pod has gone.

const EXCEEDED = /exceeded quota: [^,]*, requested: (\S+), used: (\S+), limited: (\S+)/;

/** Whether the server refused a pod only because a quota is used up. Quota is the last thing that it checks. */
export function isQuotaFull(text: string): boolean {
  return EXCEEDED.test(text);
}

/** How many pods a workload has. */
export function podCount({ status }: Workload): number {
  return status?.replicas ?? status?.currentNumberScheduled ?? 0;
}

function amountsIn(list = ''): Map<string, Quantity> {
  const pairs = list.split(',').map((pair) => pair.split('='));
  return new Map(pairs.map(([name = '', amount = '0']) => [name, parseQuantity(amount)]));
}

/** What one pod counts for, by a quota's name for a resource. It is undefined if the template leaves that to a default. */
function usageOf({ spec }: Workload, name: string): Quantity | undefined {
  if (/^(count\/)?pods$/.test(name)) return parseQuantity(1);
  const [, section = 'requests', resource = ''] = /^(?:(requests|limits)\.)?(.*)$/.exec(name) ?? [];
  const amounts = spec.template.spec.containers.map(
    ({ resources }) =>
      (section === 'requests' ? resources?.requests?.[resource] : undefined) ?? resources?.limits?.[resource],
  );
  return amounts.includes(undefined) ? undefined : sum(amounts.map((amount) => parseQuantity(amount ?? 0)));
}

/** Whether a pod that a full quota refused fits once the `old` workloads' pods in its namespace make way. */
export function fitsAfter(text: string, old: readonly Workload[]): 'yes' | 'no' | 'not known' {
  const [requested, used, limited] = [1, 2, 3].map((group) => amountsIn(EXCEEDED.exec(text)?.[group]));
  const verdicts = [...(requested ?? [])].map(([name, amount]) => {
    const [inUse = 0n, limit = 0n] = [used?.get(name), limited?.get(name)];
    const usages = old.map((workload) => usageOf(workload, name));
    const freed = sum(old.map((workload, index) => BigInt(podCount(workload)) * (usages[index] ?? inUse)));
    if (amount > limit || inUse - freed + amount > limit) return 'no';
    return inUse <= limit && usages.every((usage) => usage !== undefined && usage >= amount)
      ? 'yes'
      : 'not known';
  });
  return (['no', 'not known'] as const).find((verdict) => verdicts.includes(verdict)) ?? 'yes';
}
