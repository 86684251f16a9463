import { range } from 'es-toolkit';

// tasd cannot see all that a kubelet knows.
// So admission is simulated once for each possible value of the unknown facts.

/** The message for each fact that tasd cannot see. It also says how to remove the doubt, where that is possible. */
export const DOUBTS = {
  settings:
    "The verdict depends on the kubelet's settings, which were not read. For example, full-pcpus-only refuses an odd number of CPUs where a core has two threads. A snapshot has them. A cluster tells them to a user who may get nodes/proxy, for up to 200 nodes.",
  threads:
    'The kubelet has full-pcpus-only, which refuses an odd number of CPUs where a core has two threads. Nothing says how many this node has. Ask for an even number, or let NFD label the node with cpu-hardware_multithreading.',
  halfCores:
    'The kubelet has full-pcpus-only, and the pod needs the last free CPUs, which may be halves of the reserved cores. Reserve whole cores in reservedSystemCPUs.',
  cpuChoice:
    "The verdict depends on which CPUs the kubelet picks for the pod's first containers. Give all containers an even number of CPUs, within one zone.",
  heldByInit:
    'Finished init containers of other pods still hold CPUs or memory, and the NRT does not show in which zone. Only the state files in /var/lib/kubelet do.',
  unseenPods:
    "The node's pods were not read, and their finished init containers may hold CPUs that the NRT shows as free. Ask the cluster, or give --from a snapshot.",
  staleZones:
    'The NRT does not yet show all pinned pods of the node. Ask again after the next scan of its updater.',
  memoryGroups:
    "The NRT does not show whether the node's pinned memory spans zones, which decides where more may go. Only memory_manager_state in /var/lib/kubelet does.",
  options:
    'The kubelet has a policy option or a feature gate that changes this verdict, and that tasd does not model.',
  manyZones: 'The pod needs several of very many zones, and tasd tried only some of their combinations.',
  noZones:
    "No NodeResourceTopology shows the node's zones, so tasd cannot see them. Deploy RTE or NFD there.",
  tooMany: 'The verdict depends on more unseen things than tasd tries.',
} as const;

export type Doubt = keyof typeof DOUBTS;

/** Picks one of the possible values of an unknown fact. The first value is the likeliest. */
export type Choose = <T>(doubt: Doubt, ways: readonly [T, ...T[]]) => T;

export const LIKELIEST: Choose = (_doubt, [first]) => first;

const MOST_RUNS = 64;

/**
 * Runs `model` for the combinations of its choices, up to `MOST_RUNS`.
 * Returns the likeliest result, and as `doubts` the choices that change what `verdictOf` gives.
 */
export function explore<T>(
  model: (choose: Choose) => T,
  verdictOf: (result: T) => string,
): { likeliest: T; doubts: Doubt[] } {
  const pending: { picks: number[]; doubt: Doubt; parent: string }[] = [];
  const run = (picks: readonly number[]) => {
    const met: { doubt: Doubt; ways: number }[] = [];
    const result = model(
      (doubt, ways) => ways[picks[met.push({ doubt, ways: ways.length }) - 1] ?? 0] as (typeof ways)[0],
    );
    const parent = verdictOf(result);
    for (const [index, { doubt, ways }] of met.entries()) {
      if (index < picks.length) continue;
      const before = range(index).map((each) => picks[each] ?? 0);
      for (let way = 1; way < ways; way++) pending.push({ picks: [...before, way], doubt, parent });
    }
    return result;
  };
  const likeliest = run([]);
  const doubts = new Set<Doubt>();
  for (const [index, { picks, doubt, parent }] of pending.entries()) {
    if (index === MOST_RUNS) return { likeliest, doubts: doubts.size > 0 ? [...doubts] : ['tooMany'] };
    if (verdictOf(run(picks)) !== parent) doubts.add(doubt);
  }
  return { likeliest, doubts: [...doubts] };
}
