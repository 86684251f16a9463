import type { Finding } from '../base/finding.js';
import { divideUp, formatQuantity, ONE, parseQuantity, type Quantity, sum } from '../kube/quantity.js';
import type { KubeletConfig } from './config.js';
import { amountOf, FATAL, isAmount, RESERVATIONS, wrongSetting } from './findings.js';

const EVICTION = 'memory.available';
const MEBIBYTE = parseQuantity('1Mi');
const DEFAULT_THRESHOLD = 100n * MEBIBYTE;
const DEFAULT_SHARE = '10%';

const bytes = (amount: Quantity) => formatQuantity('memory', amount);
const isThreshold = (text: string) => isAmount(text) || /^(100|\d{1,2}(\.\d+)?)%$/.test(text);

/** The kubelet works a percentage out in 32-bit floats. Undefined if that needs a capacity which is not known. */
function evictionThreshold(text: string | undefined, capacity: Quantity | undefined): Quantity | undefined {
  if (!text?.endsWith('%')) return amountOf(text);
  if (text === '0%' || text === '100%') return 0n;
  const share = Math.fround(Math.fround(parseFloat(text) || 0) / 100);
  return capacity === undefined ? undefined : BigInt(Math.trunc(Number(capacity / ONE) * share)) * ONE;
}

function malformedReservedMemory({ reservedMemory }: KubeletConfig): string | undefined {
  const limits = reservedMemory.flatMap(({ numaNode, limits: amounts }) =>
    Object.entries(amounts).map(([name, amount]) => ({ numaNode, name, amount })),
  );
  for (const [index, { numaNode, name, amount }] of limits.entries()) {
    if (name !== 'memory') return `${name}, which cannot be reserved`;
    if (amountOf(amount) === 0n) return `a limit of ${amount}`;
    if (numaNode < 0) return `NUMA node ${numaNode}`;
    if (limits.slice(0, index).some((other) => other.numaNode === numaNode))
      return `NUMA node ${numaNode} twice`;
  }
  return undefined;
}

/** Checks that reservedMemory is the sum that the memory manager demands. `capacity` is the node's, where known. */
export function checkMemory(config: KubeletConfig, capacity: Quantity | undefined): Finding[] {
  const thresholds = Object.entries(config.evictionHard ?? {});
  const bad = thresholds.filter(([, text]) => !isThreshold(text));
  const threshold = config.evictionHard?.[EVICTION];
  const eviction = evictionThreshold(threshold, capacity);
  const reserved = sum(RESERVATIONS.map((field) => amountOf(config[field]?.memory)));
  const listed = sum(config.reservedMemory.map(({ limits }) => amountOf(limits.memory)));
  const wanted = eviction === undefined ? undefined : reserved + eviction;
  const malformed = malformedReservedMemory(config);
  const relative = threshold?.endsWith('%') && eviction !== 0n;

  // The fix makes a percentage absolute, so that it holds on a node of any size.
  const absolute = (): Quantity | undefined => {
    if (wanted === 0n || bad.some(([signal]) => signal === EVICTION)) return DEFAULT_THRESHOLD;
    if (eviction === undefined) return listed > reserved ? listed - reserved : DEFAULT_THRESHOLD;
    return relative ? divideUp(eviction, MEBIBYTE) * MEBIBYTE : undefined;
  };
  const fixed = absolute();
  const total = reserved + (fixed ?? eviction ?? 0n);
  const changed = {
    ...Object.fromEntries(bad.map(([signal]) => [signal, DEFAULT_SHARE])),
    ...(fixed === undefined ? {} : { [EVICTION]: bytes(fixed) }),
  };
  const fix = {
    ...(Object.keys(changed).length > 0 ? { evictionHard: { ...config.evictionHard, ...changed } } : {}),
    ...(malformed || total !== listed
      ? { reservedMemory: [{ numaNode: 0, limits: { memory: bytes(total) } }] }
      : {}),
  };
  const wrong = (expected: string, detected: string) =>
    wrongSetting('configuration', 'memory', expected, detected, fix);

  if (bad.length > 0)
    return wrong(
      `quantities or percentages in evictionHard${FATAL}`,
      bad.map((pair) => pair.join(': ')).join(', '),
    );
  if (malformed) return wrong(`one positive memory limit for each NUMA node${FATAL}`, malformed);
  if (listed === 0n || (wanted === undefined ? listed <= reserved : listed !== wanted)) {
    const guess =
      wanted === undefined ? `, for whose ${threshold ?? ''} the fix puts ${bytes(DEFAULT_THRESHOLD)}` : '';
    return wrong(
      `reservedMemory of ${wanted ? bytes(wanted) : 'more than 0'}, the sum of kubeReserved, systemReserved and evictionHard${guess}${config.memoryManagerPolicy === 'Static' ? FATAL : ''}`,
      listed === 0n ? 'no reserved memory' : bytes(listed),
    );
  }
  if (!relative) return [];
  const expected = `an absolute ${EVICTION}; with a percentage, reservedMemory`;
  return wanted === undefined
    ? wrong(`${expected} cannot be checked without the node and fits only one memory size`, threshold ?? '')
    : wrongSetting('configuration', 'memory', `${expected} fits only one memory size`, threshold ?? '');
}
