import { mapKeys } from 'es-toolkit';
import type { Fields } from '../base/data.js';
import type { Finding } from '../base/finding.js';
import { nearest } from '../base/text.js';
import { DURATION, milliseconds } from '../base/time.js';
import { parseQuantity } from '../kube/quantity.js';
import { WHOLE_CORES } from '../numa/admission/managers.js';
import { ALIGNING_POLICY } from '../numa/zones.js';
import type { KubeletConfig } from './config.js';
import { amountOf, isAmount, RESERVATIONS, WOULD_NOT_START, wrongSetting } from './findings.js';
import { checkMemory } from './memory.js';
import { CPU_OPTIONS } from './obstacles.js';
import { type TargetPolicy, TOPOLOGY_POLICIES, TOPOLOGY_SCOPES } from './target.js';

function policies(config: KubeletConfig, target: TargetPolicy): Finding[] {
  const expect = (manager: string, field: keyof KubeletConfig, wanted: string, valid: readonly string[]) => {
    const [name, value] = [field.endsWith('Scope') ? 'scope' : 'policy', config[field] as string];
    const expected = valid.includes(value) || !value ? wanted : `${wanted}${WOULD_NOT_START}`;
    return value === wanted ? [] : wrongSetting(manager, name, expected, value, { [field]: wanted });
  };
  const scope =
    target.topologyManagerScope ??
    TOPOLOGY_SCOPES.find((known) => known === config.topologyManagerScope.toLowerCase()) ??
    'container';
  return [
    ...expect('CPU manager', 'cpuManagerPolicy', 'static', ['none']),
    ...expect('memory manager', 'memoryManagerPolicy', 'Static', ['None']),
    ...expect(
      'topology manager',
      'topologyManagerPolicy',
      target.topologyManagerPolicy ?? ALIGNING_POLICY,
      TOPOLOGY_POLICIES,
    ),
    ...expect('topology manager', 'topologyManagerScope', scope, TOPOLOGY_SCOPES),
  ];
}

function reconcilePeriod({ cpuManagerReconcilePeriod: period }: KubeletConfig): Finding[] {
  if (!DURATION.test(period))
    return wrongSetting('CPU manager', 'reconcile period', `a duration${WOULD_NOT_START}`, period, {
      cpuManagerReconcilePeriod: '10s',
    });
  const ms = milliseconds(period) || 10_000;
  return ms >= 1000 && ms <= 10_000
    ? []
    : wrongSetting('CPU manager', 'reconcile period', '1s to 10s', period);
}

/**
 * Checks the CPU manager's options. An unknown option is only a warning, since a newer kubelet may know more options.
 */
function policyOptions({ cpuManagerPolicyOptions: options }: KubeletConfig): Finding[] {
  return Object.entries(options ?? {}).flatMap(([name, value]) => {
    const warn = (expected: string) => wrongSetting('CPU manager', 'policy options', expected, name);
    if (!CPU_OPTIONS.includes(name))
      return warn(
        `an option that the kubelet knows, such as ${nearest(name, CPU_OPTIONS)?.word ?? WHOLE_CORES}, or it will not start`,
      );
    return name === WHOLE_CORES && value === 'true'
      ? warn('pods that ask for whole cores, since the scheduler does not know this option')
      : [];
  });
}

/**
 * A reservation map with its invalid entries mended or dropped.
 * A fix gives this whole map, so that the fix is right whether it replaces the old map or is merged into it.
 */
function validReservations(
  config: KubeletConfig,
  field: (typeof RESERVATIONS)[number],
): Record<string, string> {
  const meant = mapKeys(config[field] ?? {}, (_amount, name) =>
    name === 'storage' ? 'ephemeral-storage' : name,
  );
  const known = Object.entries(meant).filter(([name]) => /^(cpu|memory|ephemeral-storage|pid)$/.test(name));
  return Object.fromEntries(known.map(([name, amount]) => [name, isAmount(amount) ? amount : '0']));
}

function reservations(config: KubeletConfig): Finding[] {
  return RESERVATIONS.flatMap((field) => {
    const valid = validReservations(config, field);
    const bad = Object.entries(config[field] ?? {}).filter(([name, amount]) => valid[name] !== amount);
    const expected = `quantities of cpu, memory, ephemeral-storage or pid${WOULD_NOT_START}`;
    return bad.length === 0
      ? []
      : wrongSetting('configuration', field, expected, bad.map((pair) => pair.join(': ')).join(', '), {
          [field]: valid,
        });
  });
}

export function isCpuList(list: string): boolean {
  return list.split(',').every((part) => {
    const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(part) ?? [];
    return Number(first) <= Number(last);
  });
}

function reservedCpus(config: KubeletConfig): Finding[] {
  const list = config.reservedSystemCPUs;
  const cgroup = config.systemReservedCgroup || config.kubeReservedCgroup;
  const counted = RESERVATIONS.some((field) => amountOf(config[field]?.cpu) > 0n);
  const byCount = counted ? {} : { kubeReserved: { ...validReservations(config, 'kubeReserved'), cpu: '1' } };
  const wrong = (expected: string, fix: Fields) =>
    wrongSetting('configuration', 'CPU', expected, list || 'no reserved CPU', fix);
  const firstCpu = { reservedSystemCPUs: '0' };
  if (list && cgroup)
    return wrong(`no reservedSystemCPUs beside a reserved cgroup${WOULD_NOT_START}`, {
      reservedSystemCPUs: '',
      ...byCount,
    });
  if (list) return isCpuList(list) ? [] : wrong(`a CPU list like 0,16 or 0-3${WOULD_NOT_START}`, firstCpu);
  const expected = `reservedSystemCPUs, or cpu in kubeReserved or systemReserved${config.cpuManagerPolicy === 'static' ? WOULD_NOT_START : ''}`;
  return counted ? [] : wrong(expected, cgroup ? byCount : firstCpu);
}

/** Checks a kubelet against its target, and for what would stop it from starting. `memory` is the node's capacity. */
export function checkKubelet(config: KubeletConfig, memory?: string, target: TargetPolicy = {}): Finding[] {
  const capacity = memory === undefined ? undefined : parseQuantity(memory);
  const rules: (typeof policies)[] = [policies, reconcilePeriod, policyOptions, reservations, reservedCpus];
  return [...rules.flatMap((rule) => rule(config, target)), ...checkMemory(config, capacity)];
}
