import { DURATION, milliseconds } from '../base/time.js';
import { TOPOLOGY_POLICIES, TOPOLOGY_SCOPES } from '../config/schema.js';
import {
  divideUp,
  formatQuantity,
  ONE,
  parseQuantity,
  QUANTITY,
  type Quantity,
  sum,
} from '../kube/quantity.js';
import type { KubeletConfig } from './kubelet-config.js';
import { ALIGNING_POLICY } from './zones.js';

/** One thing to say about a kubelet. `component` and `setting` are the predecessor's words. */
export interface KubeletFinding {
  readonly severity: 'error' | 'warning';
  readonly component: string;
  readonly setting: string;
  readonly expected: string;
  readonly detected: string;
  /** The fields that put it right. */
  readonly fix?: Readonly<Record<string, unknown>>;
}

const FATAL = ' (the kubelet would not start)';
const EVICTION = 'memory.available';
const RESERVATIONS = ['kubeReserved', 'systemReserved'] as const;
const MEBIBYTE = parseQuantity('1Mi');

const bytes = (amount: Quantity) => formatQuantity('memory', amount);
const isAmount = (text: string) => QUANTITY.test(text) && !text.startsWith('-');
const amountOf = (text = '0') => (isAmount(text) ? parseQuantity(text) : 0n);

function error(
  component: string,
  setting: string,
  expected: string,
  detected: string,
  fix: KubeletFinding['fix'],
): KubeletFinding[] {
  return [{ severity: 'error', component, setting, expected, detected, fix }];
}

function policies(config: KubeletConfig): KubeletFinding[] {
  const expect = (
    component: string,
    setting: string,
    field: keyof KubeletConfig,
    wanted: string,
    valid: readonly string[],
  ) => {
    const value = config[field] as string;
    return value === wanted
      ? []
      : error(component, setting, valid.includes(value) || !value ? wanted : `${wanted}${FATAL}`, value, {
          [field]: wanted,
        });
  };
  const scope =
    TOPOLOGY_SCOPES.find((known) => known === config.topologyManagerScope.toLowerCase()) ?? 'container';
  return [
    ...expect('CPU manager', 'policy', 'cpuManagerPolicy', 'static', ['none']),
    ...expect('memory manager', 'policy', 'memoryManagerPolicy', 'Static', ['None']),
    ...expect('topology manager', 'policy', 'topologyManagerPolicy', ALIGNING_POLICY, TOPOLOGY_POLICIES),
    ...expect('topology manager', 'scope', 'topologyManagerScope', scope, []),
  ];
}

function reconcilePeriod({ cpuManagerReconcilePeriod: period }: KubeletConfig): KubeletFinding[] {
  if (!DURATION.test(period))
    return error('CPU manager', 'reconcile period', `a duration${FATAL}`, period, {
      cpuManagerReconcilePeriod: '10s',
    });
  const ms = milliseconds(period) || 10_000;
  return ms >= 1000 && ms <= 10_000
    ? []
    : [
        {
          severity: 'warning',
          component: 'CPU manager',
          setting: 'reconcile period',
          expected: '1s to 10s',
          detected: period,
        },
      ];
}

function policyOptions({ cpuManagerPolicyOptions: options }: KubeletConfig): KubeletFinding[] {
  if (options?.['full-pcpus-only'] !== 'true') return [];
  const expected = 'pods that ask for whole cores, since the scheduler does not know this option';
  return [
    {
      severity: 'warning',
      component: 'CPU manager',
      setting: 'policy options',
      expected,
      detected: 'full-pcpus-only',
    },
  ];
}

/** A fix gives a map whole, so it is right whether it replaces the old one or is merged into it. */
function validReservations(
  config: KubeletConfig,
  field: (typeof RESERVATIONS)[number],
): Record<string, string> {
  const known = Object.entries(config[field] ?? {}).filter(([name]) =>
    /^(cpu|memory|ephemeral-storage|pid)$/.test(name),
  );
  return Object.fromEntries(known.map(([name, amount]) => [name, isAmount(amount) ? amount : '0']));
}

function reservations(config: KubeletConfig): KubeletFinding[] {
  return RESERVATIONS.flatMap((field) => {
    const valid = validReservations(config, field);
    const bad = Object.entries(config[field] ?? {}).filter(([name, amount]) => valid[name] !== amount);
    const expected = `quantities of cpu, memory, ephemeral-storage or pid${FATAL}`;
    return bad.length === 0
      ? []
      : error('configuration', field, expected, bad.map((pair) => pair.join(': ')).join(', '), {
          [field]: valid,
        });
  });
}

function isCpuList(list: string): boolean {
  return list.split(',').every((part) => {
    const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(part) ?? [];
    return Number(first) <= Number(last);
  });
}

function reservedCpus(config: KubeletConfig): KubeletFinding[] {
  const list = config.reservedSystemCPUs;
  const cgroup = config.systemReservedCgroup || config.kubeReservedCgroup;
  const counted = RESERVATIONS.some((field) => amountOf(config[field]?.cpu) > 0n);
  const byCount = counted ? {} : { kubeReserved: { ...validReservations(config, 'kubeReserved'), cpu: '1' } };
  if (list && cgroup)
    return error('configuration', 'CPU', `no reservedSystemCPUs beside a reserved cgroup${FATAL}`, list, {
      reservedSystemCPUs: '',
      ...byCount,
    });
  if (list)
    return isCpuList(list)
      ? []
      : error('configuration', 'CPU', `a CPU list like 0,16 or 0-3${FATAL}`, list, {
          reservedSystemCPUs: '0',
        });
  const expected = `reservedSystemCPUs, or cpu in kubeReserved or systemReserved${config.cpuManagerPolicy === 'static' ? FATAL : ''}`;
  return counted
    ? []
    : error(
        'configuration',
        'CPU',
        expected,
        'no reserved CPU',
        cgroup ? byCount : { reservedSystemCPUs: '0' },
      );
}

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

function reservedMemory(config: KubeletConfig, capacity: Quantity | undefined): KubeletFinding[] {
  const threshold = config.evictionHard?.[EVICTION];
  const eviction = evictionThreshold(threshold, capacity);
  const reserved = sum(RESERVATIONS.map((field) => amountOf(config[field]?.memory)));
  const listed = sum(config.reservedMemory.map(({ limits }) => amountOf(limits.memory)));
  const wanted = eviction === undefined ? undefined : reserved + eviction;
  const badThreshold =
    threshold !== undefined && !isAmount(threshold) && !/^(100|\d{1,2}(\.\d+)?)%$/.test(threshold);
  const relative = threshold?.endsWith('%') && eviction !== 0n;

  // The fix makes a percentage absolute, so that it holds on a node of any size.
  const absolute =
    badThreshold || wanted === 0n || eviction === undefined
      ? 100n * MEBIBYTE
      : relative
        ? divideUp(eviction, MEBIBYTE) * MEBIBYTE
        : undefined;
  const fix = {
    ...(absolute === undefined
      ? {}
      : { evictionHard: { ...config.evictionHard, [EVICTION]: bytes(absolute) } }),
    reservedMemory: [{ numaNode: 0, limits: { memory: bytes(reserved + (absolute ?? eviction ?? 0n)) } }],
  };
  const malformed = malformedReservedMemory(config);
  const total = `reservedMemory of ${wanted ? bytes(wanted) : 'more than 0'}, the sum of kubeReserved, systemReserved and evictionHard`;
  if (badThreshold)
    return error(
      'configuration',
      'memory',
      `a quantity or percentage in evictionHard${FATAL}`,
      threshold,
      fix,
    );
  if (malformed)
    return error(
      'configuration',
      'memory',
      `one positive memory limit for each NUMA node${FATAL}`,
      malformed,
      fix,
    );
  if (listed === 0n || (wanted === undefined ? listed <= reserved : listed !== wanted)) {
    return error(
      'configuration',
      'memory',
      `${total}${config.memoryManagerPolicy === 'Static' ? FATAL : ''}`,
      listed === 0n ? 'no reserved memory' : bytes(listed),
      fix,
    );
  }
  const expected = `an absolute ${EVICTION}; with a percentage, reservedMemory ${wanted === undefined ? 'cannot be checked without the node and ' : ''}fits only one memory size`;
  return relative
    ? [
        {
          severity: wanted === undefined ? 'error' : 'warning',
          component: 'configuration',
          setting: 'memory',
          expected,
          detected: threshold ?? '',
          fix,
        },
      ]
    : [];
}

/** Checks a kubelet for alignment, and for what would stop it from starting. `memory` is the node's capacity. */
export function checkKubelet(config: KubeletConfig, memory?: string): KubeletFinding[] {
  const capacity = memory === undefined ? undefined : parseQuantity(memory);
  return [
    ...policies(config),
    ...reconcilePeriod(config),
    ...policyOptions(config),
    ...reservations(config),
    ...reservedCpus(config),
    ...reservedMemory(config, capacity),
  ];
}

export function errorsIn(findings: readonly KubeletFinding[]): KubeletFinding[] {
  return findings.filter(({ severity }) => severity === 'error');
}

/** The fields to merge into the KubeletConfiguration so that it passes. */
export function fragmentFor(findings: readonly KubeletFinding[]): Record<string, unknown> {
  return Object.fromEntries(errorsIn(findings).flatMap(({ fix = {} }) => Object.entries(fix)));
}

export function describeFinding({
  component,
  setting,
  expected,
  detected,
}: Omit<KubeletFinding, 'severity'>): string {
  return `${component} ${setting}: found ${detected || 'nothing'}, expected ${expected}.`;
}
