import { type Fields, overlay } from '../base/data.js';
import { fault, type Finding } from '../base/finding.js';
import { nearest } from '../base/text.js';
import { WHOLE_CORES } from '../numa/admission/managers.js';
import { ALIGNING_POLICY } from '../numa/zones.js';
import type { KubeletConfig } from './config.js';
import { GATES_MINOR } from './feature-gates.js';
import { wouldNotStart } from './findings.js';

/** What is known of the node that a kubelet runs on. A rule that needs something unknown is not applied. */
export interface Host {
  /** The kubelet's minor version. */
  readonly minor?: number;
  /** How many NUMA zones the node has. */
  readonly zones?: number;
  /** Whether dra-driver-cpu hands out the node's CPUs. */
  readonly cpuDriver?: boolean;
}

const BY_SOCKET = 'align-by-socket';
const ACROSS_CORES = 'distribute-cpus-across-cores';
const ACROSS_NUMA = 'distribute-cpus-across-numa';
const BY_CACHE = 'prefer-align-cpus-by-uncorecache';
const STRICT = 'strict-cpu-reservation';
export const CPU_OPTIONS = [WHOLE_CORES, BY_SOCKET, ACROSS_CORES, ACROSS_NUMA, BY_CACHE, STRICT];
const EXCLUSIVE = [
  [ACROSS_CORES, WHOLE_CORES],
  [ACROSS_CORES, ACROSS_NUMA],
  [ACROSS_CORES, BY_CACHE],
  [ACROSS_NUMA, BY_CACHE],
];
const ALPHA_GATE = 'CPUManagerPolicyAlphaOptions';
const BETA_GATE = 'CPUManagerPolicyBetaOptions';
/** The last minor in which each CPU manager option is known to be alpha. */
const ALPHA_UNTIL: Record<string, number> = {
  [BY_SOCKET]: 36,
  [ACROSS_CORES]: 36,
  [STRICT]: 32,
  [BY_CACHE]: 33,
  [ACROSS_NUMA]: 32,
};

/** The first minor that has each CPU manager option. */
const SINCE: Record<string, number> = { [ACROSS_CORES]: 31, [STRICT]: 32, [BY_CACHE]: 32 };

const CLOSEST = 'prefer-closest-numa-nodes';
const MAX_ZONES = 'max-allowable-numa-nodes';
const DEFAULT_MAX_ZONES = 8;
const MAX_ZONES_SINCE = 31;

// Booleans in policy options are read as Go's ParseBool reads them.
const isOn = (value = '') => /^(1|t|T|true|True|TRUE)$/.test(value);
const isBoolean = (value: string) => isOn(value) || /^(0|f|F|false|False|FALSE)$/.test(value);

export const pinsCpus = (config: KubeletConfig) => config.cpuManagerPolicy === 'static';
export const readsTopology = (config: KubeletConfig) => !['', 'none'].includes(config.topologyManagerPolicy);

function cpuOptions(config: KubeletConfig, { minor = Infinity }: Host): Finding[] {
  const options = config.cpuManagerPolicyOptions ?? {};
  const { [ALPHA_GATE]: alpha = false, [BETA_GATE]: beta = true } = config.featureGates ?? {};
  const lackedGate = (name: string) => {
    if (minor <= (ALPHA_UNTIL[name] ?? 0)) return alpha ? undefined : ALPHA_GATE;
    return beta || name === WHOLE_CORES || minor > GATES_MINOR ? undefined : BETA_GATE;
  };
  const causes = [
    ...Object.entries(options).flatMap(([name, value]) => {
      if (!CPU_OPTIONS.includes(name))
        return `it knows no option ${name} (the nearest is ${nearest(name, CPU_OPTIONS)?.word ?? ''})`;
      if (minor < (SINCE[name] ?? 0)) return `it knows ${name} only from 1.${SINCE[name] ?? 0}`;
      if (!isBoolean(value)) return `${name} is neither true nor false`;
      const gate = lackedGate(name);
      return gate ? `${name} needs the feature gate ${gate}` : [];
    }),
    ...EXCLUSIVE.filter((pair) => pair.every((name) => isOn(options[name]))).map(
      (pair) => `${pair.join(' and ')} exclude each other`,
    ),
    ...(isOn(options[BY_SOCKET]) && config.topologyManagerPolicy === ALIGNING_POLICY
      ? [`${BY_SOCKET} and ${ALIGNING_POLICY} exclude each other`]
      : []),
  ];
  return causes.map((cause) => wouldNotStart('CPU manager', cause, 'Correct cpuManagerPolicyOptions first.'));
}

function topologyOptions(config: KubeletConfig, { minor = Infinity }: Host): Finding[] {
  const causes = Object.entries(config.topologyManagerPolicyOptions ?? {}).flatMap(([name, value]) => {
    if (name === CLOSEST) return isBoolean(value) ? [] : `${name} is neither true nor false`;
    if (name !== MAX_ZONES) return `it knows no option ${name}`;
    if (minor < MAX_ZONES_SINCE) return `it knows ${name} only from 1.${MAX_ZONES_SINCE}`;
    return /^\+?\d+$/.test(value) && Number(value) >= DEFAULT_MAX_ZONES
      ? []
      : `${name} is not a whole number of ${DEFAULT_MAX_ZONES} or more`;
  });
  return causes.map((cause) =>
    wouldNotStart('topology manager', cause, 'Correct topologyManagerPolicyOptions first.'),
  );
}

function zoneCount(config: KubeletConfig, { zones = 0 }: Host): Finding[] {
  const most = Math.max(Number(config.topologyManagerPolicyOptions?.[MAX_ZONES]) || 0, DEFAULT_MAX_ZONES);
  const hint = `First set ${MAX_ZONES}: "${zones}" in topologyManagerPolicyOptions, which takes Kubernetes 1.31 or later.`;
  return zones > most
    ? [wouldNotStart('topology manager', `the node has ${zones} NUMA zones and it allows ${most}`, hint)]
    : [];
}

function cpuDriver(host: Host): Finding[] {
  const message = 'The static CPU manager would break dra-driver-cpu, which needs cpuManagerPolicy: none.';
  const hint = 'Leave these nodes out, or take the driver off them first.';
  return host.cpuDriver ? [fault('CpuDriver', message, hint, { subject: 'CPU manager' })] : [];
}

/**
 * Finds the options, and the facts about the node, that conflict with a config's policies.
 * The findings have no fix, since the operator must choose which side to change.
 */
export function obstaclesIn(config: KubeletConfig, host: Host): Finding[] {
  return [
    ...(pinsCpus(config) ? [...cpuOptions(config, host), ...cpuDriver(host)] : []),
    ...(readsTopology(config) ? [...topologyOptions(config, host), ...zoneCount(config, host)] : []),
  ];
}

export function withFix(config: KubeletConfig, fragment: Fields): KubeletConfig {
  return overlay(config, fragment) as KubeletConfig;
}

/**
 * The obstacles that a fix would add.
 * Obstacles that the config has already are left out, since the kubelet runs with them.
 */
export function obstaclesToFix(config: KubeletConfig, fragment: Fields, host: Host): Finding[] {
  const accepted = new Set(obstaclesIn(config, host).map(({ message }) => message));
  return obstaclesIn(withFix(config, fragment), host).filter(({ message }) => !accepted.has(message));
}

/** Whether a pod must ask for whole cores. */
export function demandsWholeCores(config: KubeletConfig): boolean {
  return pinsCpus(config) && isOn(config.cpuManagerPolicyOptions?.[WHOLE_CORES]);
}
