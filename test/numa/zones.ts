import { range, sumBy } from 'es-toolkit';
import type { Node, Pod } from '../cluster/models.js';

/** By the pod's UID, and then by the container's name. */
type Assignments<T> = Record<string, Record<string, T> | undefined>;

export interface CpuState {
  readonly policyName: string;
  readonly entries?: Assignments<string>;
}

interface MemoryBlock {
  readonly numaAffinity: readonly number[];
  readonly type: string;
  readonly size: number;
}

export interface MemoryState {
  readonly machineState?: Record<string, { memoryMap: Record<string, { allocatable: number }> }>;
  readonly entries?: Assignments<MemoryBlock[]>;
}

/** A zone as /sys shows it. */
export interface Hardware {
  readonly id: number;
  readonly cpus: readonly number[];
  readonly distances: readonly number[];
  /** The bytes of memory and of hugepages, by the resource's name. */
  readonly bytes: Readonly<Record<string, number>>;
}

/** What the kubelet has given out, and what it keeps back. */
export interface KubeletState {
  readonly cpu: CpuState;
  readonly memory: MemoryState;
  readonly reservedCpus: readonly number[];
}

/** The numbers in a list such as "0-3,8". */
export function parseList(list: string): number[] {
  return list
    .split(',')
    .filter(Boolean)
    .flatMap((part) => {
      const [first = 0, last = first] = part.split('-').map(Number);
      return range(first, last + 1);
    });
}

/** Without a list, the kubelet reserves an amount. On this machine it then takes the lowest CPUs. */
export function reservedCpus(list: string | undefined, { status }: Node): number[] {
  const cpus = (amount = '0') => parseFloat(amount) / (amount.endsWith('m') ? 1000 : 1);
  return list
    ? parseList(list)
    : range(Math.ceil(cpus(status?.capacity?.cpu) - cpus(status?.allocatable?.cpu)));
}

/** Podresources lists app containers and sidecars. So what a plain init container still holds seems free. */
function listed<T>(assignments: Assignments<T> | undefined, { metadata, spec }: Pod): T[] {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];
  const own = assignments?.[metadata.uid ?? ''] ?? {};
  return [...sidecars, ...(spec?.containers ?? [])]
    .map(({ name }) => own[name])
    .filter((each) => each !== undefined);
}

export function hasExclusiveResources({ cpu, memory }: KubeletState, pod: Pod): boolean {
  return listed(cpu.entries, pod).length + listed(memory.entries, pod).length > 0;
}

function resource(name: string, capacity: number, allocatable: number, taken: number) {
  const available = Math.max(0, allocatable - taken);
  return { name, capacity: String(capacity), allocatable: String(allocatable), available: String(available) };
}

function cpuOf({ cpus }: Hardware, state: KubeletState, pods: readonly Pod[]) {
  const allocatable =
    state.cpu.policyName === 'static' ? cpus.filter((id) => !state.reservedCpus.includes(id)) : [];
  const taken = pods.flatMap((pod) => listed(state.cpu.entries, pod)).flatMap(parseList);
  return resource('cpu', cpus.length, allocatable.length, taken.filter((id) => cpus.includes(id)).length);
}

/** RTE subtracts the whole of a block from each zone that the block spans. */
function memoryOf({ id, bytes }: Hardware, { memory }: KubeletState, pods: readonly Pod[]) {
  const blocks = pods.flatMap((pod) => listed(memory.entries, pod).flat());
  const state = memory.machineState?.[id];
  return Object.entries(state?.memoryMap ?? {}).map(([name, { allocatable }]) => {
    const own = blocks.filter(({ type, numaAffinity }) => type === name && numaAffinity.includes(id));
    return resource(
      name,
      bytes[name] ?? 0,
      allocatable,
      sumBy(own, ({ size }) => size),
    );
  });
}

/** The zones that RTE publishes while these pods are active. */
export function publishedZones(hardware: readonly Hardware[], state: KubeletState, pods: readonly Pod[]) {
  return hardware.map((zone) => ({
    name: `node-${zone.id}`,
    type: 'Node',
    costs: zone.distances.map((value, other) => ({ name: `node-${other}`, value })),
    resources: [cpuOf(zone, state, pods), ...memoryOf(zone, state, pods)],
  }));
}
