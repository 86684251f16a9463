import { usageError } from '../../base/problem.js';
import { milliseconds } from '../../base/time.js';
import { cacheIsOn } from '../../config/consistency.js';
import { parseDocuments, valueAt } from '../../input/documents.js';
import type { ConfigMap } from '../../kube/types.js';
import type { Inputs } from './workload.js';

const PLUGIN = 'NodeResourceTopologyMatch';
export const DEFAULT_LEASE = 'nrtmatch-scheduler';

export interface LeaseName {
  readonly namespace: string;
  readonly name: string;
}

export interface Scoring {
  readonly type: string;
  readonly resources?: readonly { readonly name: string; readonly weight?: number }[];
}

/** What a running scheduler was told. */
export interface SchedulerSettings {
  readonly profile: string;
  readonly scoring: Scoring;
  readonly caching: boolean;
  readonly lease?: LeaseName;
}

interface Profile {
  readonly schedulerName?: string;
  readonly plugins?: { score?: { disabled?: { name: string }[] } };
  readonly pluginConfig?: {
    name: string;
    args?: { scoringStrategy?: Scoring; cacheResyncPeriodSeconds?: number; discardReservedNodes?: boolean };
  }[];
}

/** The first minor whose scheduler knows each field. An unknown field stops it from starting. */
const SINCE = { informerMode: 28, resyncScope: 29, preemptionMode: 36 };
/** From this minor, kubelets leave finished pods out of the fingerprint. */
const RUNNING_PODS_ONLY_MINOR = 34;

function pluginArgs({ config, facts, warn }: Inputs, minor: number) {
  const { scoring, discardReservedNodes, preemptionMode } = config.scheduler;
  const { resyncPeriod, ...given } = config.scheduler.cache;
  const chosen: Record<string, string | undefined> = { ...given, preemptionMode };
  for (const [field, since] of Object.entries(SINCE)) {
    if (chosen[field] && minor < since) {
      throw usageError(
        `The scheduler v0.${minor} does not know ${field} and would not start; it needs v0.${since} or later.`,
        `Leave ${field} out.`,
      );
    }
  }
  if (!cacheIsOn(config) && Object.values(given).some(Boolean))
    warn(
      "The scheduler's cache is off, so its settings do nothing. Turn it on with --sched-resync-period 5s.",
    );
  if (given.resyncScope === 'All')
    warn('With resyncScope All, the scheduler spins a CPU core once its watch ends. Prefer OnlyResources.');
  const informerMode = facts.platform.minor >= RUNNING_PODS_ONLY_MINOR ? 'Shared' : 'Dedicated';
  const cache = {
    foreignPodsDetect: given.foreignPodsDetect ?? 'OnlyExclusiveResources',
    resyncMethod: given.resyncMethod ?? 'Autodetect',
    informerMode: minor < SINCE.informerMode ? undefined : (given.informerMode ?? informerMode),
    resyncScope: minor < SINCE.resyncScope ? undefined : (given.resyncScope ?? 'OnlyResources'),
  };
  return {
    scoringStrategy: scoring.type === 'None' ? undefined : scoring,
    ...(cacheIsOn(config) ? { cacheResyncPeriodSeconds: milliseconds(resyncPeriod) / 1000, cache } : {}),
    discardReservedNodes: discardReservedNodes || undefined,
    preemptionMode,
  };
}

/** The KubeSchedulerConfiguration for a scheduler built from Kubernetes 1.`minor`. */
export function schedulerConfiguration(inputs: Inputs, minor: number, lease: LeaseName | undefined): object {
  const { profileName, scoring } = inputs.config.scheduler;
  const plugin = [{ name: PLUGIN }];
  return {
    apiVersion: 'kubescheduler.config.k8s.io/v1',
    kind: 'KubeSchedulerConfiguration',
    // Left to its default, the scheduler would contend for the main scheduler's lease.
    leaderElection: {
      leaderElect: lease !== undefined,
      resourceNamespace: lease?.namespace,
      resourceName: lease?.name,
    },
    profiles: [
      {
        schedulerName: profileName,
        plugins: {
          multiPoint: { enabled: plugin },
          score: scoring.type === 'None' ? { disabled: plugin } : undefined,
        },
        pluginConfig: [{ name: PLUGIN, args: pluginArgs(inputs, minor) }],
      },
    ],
  };
}

/** Reads the settings back from a ConfigMap, if it configures the plugin. */
export function readSchedulerSettings({ metadata, data = {} }: ConfigMap): SchedulerSettings | undefined {
  const text = Object.values(data).find(
    (candidate) => candidate.includes(PLUGIN) && candidate.includes('KubeSchedulerConfiguration'),
  );
  const [document] = parseDocuments({ name: `ConfigMap ${metadata.name}`, text: text ?? '' });
  const profiles = (valueAt(document?.value, ['profiles']) ?? []) as Profile[];
  const profile = profiles.find((candidate) => JSON.stringify(candidate).includes(PLUGIN));
  if (!profile) return undefined;
  const args = profile.pluginConfig?.find(({ name }) => name === PLUGIN)?.args;
  const election = (valueAt(document?.value, ['leaderElection']) ?? {}) as {
    leaderElect?: boolean;
    resourceNamespace?: string;
    resourceName?: string;
  };
  const unscored = profile.plugins?.score?.disabled?.some(({ name }) => name === PLUGIN);
  return {
    profile: profile.schedulerName ?? 'default-scheduler',
    scoring: unscored ? { type: 'None' } : (args?.scoringStrategy ?? { type: 'LeastAllocated' }),
    caching: (args?.cacheResyncPeriodSeconds ?? 0) > 0 && !args?.discardReservedNodes,
    lease:
      election.leaderElect === false
        ? undefined
        : {
            namespace: election.resourceNamespace ?? 'kube-system',
            name: election.resourceName ?? 'kube-scheduler',
          },
  };
}
