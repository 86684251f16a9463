import { maxBy, uniq } from 'es-toolkit';
import { divideUp, formatQuantity, ONE, type Quantity } from '../kube/quantity.js';
import type { ContainerDemand, Demand, Requests } from './demand.js';
import { isNative, isPinnedIfGuaranteed } from './zones.js';

// Which of a pod's requests a kubelet can pin, and why the others stay shared.

export function isMemory(resource: string): boolean {
  return resource === 'memory' || resource.startsWith('hugepages-');
}

/** Whether the CPU and memory managers act on the pod at all. */
export function isPinnable({ qos, podLevel }: Demand): boolean {
  return qos === 'Guaranteed' && !podLevel;
}

/** The requests of a container that a kubelet with all its managers on would pin. */
export function pinnableOf(demand: Demand, requests: Requests): Requests {
  const isPinned = (name: string, amount: Quantity) =>
    isPinnedIfGuaranteed(name)
      ? isPinnable(demand) && (name !== 'cpu' || amount % ONE === 0n)
      : !isNative(name);
  return new Map([...requests].filter(([name, amount]) => amount > 0n && isPinned(name, amount)));
}

/** Whether a container asks for whole CPUs, with a request that equals its limit. */
export function asksWholeCpus({ requests, limits }: ContainerDemand): boolean {
  const cpus = requests.get('cpu') ?? 0n;
  return cpus > 0n && cpus % ONE === 0n && cpus === limits.get('cpu');
}

function asksHugePages({ requests }: ContainerDemand): boolean {
  return [...requests].some(([name, amount]) => amount > 0n && name.startsWith('hugepages-'));
}

/** The extended resources that the pod asks for. */
export function devicesOf({ containers }: Demand): string[] {
  return uniq(
    containers.flatMap(({ requests }) =>
      [...requests].filter(([name, amount]) => amount > 0n && !isNative(name)).map(([name]) => name),
    ),
  );
}

/** Whether the pod asks for anything that is only worth having aligned. `hasZone` says which devices belong to a zone. */
export function asksExclusive(demand: Demand, hasZone: (device: string) => boolean): boolean {
  return (
    demand.containers.some((each) => asksWholeCpus(each) || asksHugePages(each)) ||
    devicesOf(demand).some(hasZone)
  );
}

/** Whether the pod wants whole CPUs or hugepages for as long as it runs. They are aligned only for a Guaranteed pod. */
export function needsGuaranteed({ containers }: Demand): boolean {
  return containers.some(
    (each) => each.role !== 'init container' && (asksWholeCpus(each) || asksHugePages(each)),
  );
}

/** What in a pod's spec keeps its CPUs from being pinned on any node. */
export interface Obstacle {
  readonly reason: 'NotGuaranteed' | 'FractionalCPU' | 'PodLevelResources';
  readonly container?: string;
  /** A clause, such as "container proxy has no limits". */
  readonly cause: string;
  readonly hint: string;
}

function whyNotGuaranteed({ requests, limits }: ContainerDemand): string | undefined {
  const missing = ['cpu', 'memory'].filter((name) => !limits.get(name));
  if (missing.length > 0) return missing.length === 2 ? 'has no limits' : `has no ${missing.join()} limit`;
  const unequal = ['cpu', 'memory'].filter((name) => requests.get(name) !== limits.get(name));
  return unequal.length > 0
    ? `requests ${unequal.some((name) => (requests.get(name) ?? 0n) > (limits.get(name) ?? 0n)) ? 'more' : 'less'} ${unequal.join(' and ')} than its limit`
    : undefined;
}

/** What keeps the pod's CPUs from being pinned, most important first. Empty if a kubelet can pin some of the CPUs. */
export function obstaclesToPinning(demand: Demand): Obstacle[] {
  if (demand.podLevel) {
    const hint = "Delete the pod's own resources, and give each container its limits.";
    return [
      {
        reason: 'PodLevelResources',
        cause: 'the kubelet pins neither CPUs nor memory for pod-level resources',
        hint,
      },
    ];
  }
  if (demand.qos !== 'Guaranteed') {
    return demand.containers.flatMap((each) => {
      const cause = whyNotGuaranteed(each);
      const hint = `Give ${each.role} ${each.name} CPU and memory limits, and requests that equal them.`;
      return cause
        ? { reason: 'NotGuaranteed', container: each.name, cause: `${each.role} ${each.name} ${cause}`, hint }
        : [];
    });
  }
  const running = demand.containers.filter(({ role }) => role !== 'init container');
  const main = maxBy(running, ({ requests }) => Number(requests.get('cpu')));
  if (!main || running.some(asksWholeCpus)) return [];
  const cpus = main.requests.get('cpu') ?? 0n;
  const cause = `${main.role} ${main.name} asks for ${formatQuantity('cpu', cpus)} cpu, not whole CPUs`;
  return [
    {
      reason: 'FractionalCPU',
      container: main.name,
      cause,
      hint: `Give ${main.role} ${main.name} ${cpus > ONE ? `${cpus / ONE} or ` : ''}${divideUp(cpus, ONE)} cpu.`,
    },
  ];
}

/** Whether the kubelet's resource managers have a say in admitting the pod. */
export function needsAdmission(demand: Demand): boolean {
  return isPinnable(demand) || devicesOf(demand).length > 0;
}
