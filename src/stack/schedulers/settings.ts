import { valueAt } from '../../base/data.js';
import { parseDocuments } from '../../base/input/documents.js';
import { toJson } from '../../base/json.js';
import { selects } from '../../kube/placement.js';
import type { ConfigMap, Node, NodeAffinity } from '../../kube/types.js';
import type { Scoring } from '../../numa/score.js';
import { type LeaseName, PLUGIN } from '../components/parts/scheduler-configuration.js';

/** Which pods a caching scheduler puts into a node's fingerprint. */
export interface CacheSettings {
  readonly resyncMethod: string;
  readonly informerMode: string;
}

/** The settings of an installed scheduler, as read from its KubeSchedulerConfiguration. */
export interface SchedulerSettings {
  readonly profile: string;
  readonly scoring: Scoring;
  readonly caching: boolean;
  /** Absent if the cache is off, and in a snapshot file that an earlier release of tasd wrote. */
  readonly cache?: CacheSettings;
  readonly lease?: LeaseName;
  /** The node affinity that the profile adds to every pod. */
  readonly addedAffinity?: NodeAffinity;
}

interface Profile {
  readonly schedulerName?: string;
  readonly plugins?: { score?: { disabled?: { name: string }[] } };
  readonly pluginConfig?: {
    name: string;
    args?: {
      scoringStrategy?: Scoring;
      cacheResyncPeriodSeconds?: number;
      discardReservedNodes?: boolean;
      cache?: Partial<CacheSettings> | null;
      addedAffinity?: NodeAffinity;
    };
  }[];
}

/**
 * Reads a scheduler's settings from a ConfigMap. Undefined unless it configures the NodeResourceTopologyMatch plugin.
 */
export function readSchedulerSettings({ metadata, data = {} }: ConfigMap): SchedulerSettings | undefined {
  const text = Object.values(data).find(
    (candidate) => candidate.includes(PLUGIN) && candidate.includes('KubeSchedulerConfiguration'),
  );
  const [document] = parseDocuments({ name: `ConfigMap ${metadata.name}`, text: text ?? '' });
  const profiles = (valueAt(document?.value, ['profiles']) ?? []) as Profile[];
  const profile = profiles.find((candidate) => toJson(candidate).includes(PLUGIN));
  if (!profile) return undefined;
  const args = profile.pluginConfig?.find(({ name }) => name === PLUGIN)?.args;
  const election = (valueAt(document?.value, ['leaderElection']) ?? {}) as {
    leaderElect?: boolean;
    resourceNamespace?: string;
    resourceName?: string;
  };
  const unscored = profile.plugins?.score?.disabled?.some(({ name }) => name === PLUGIN);
  const caching = (args?.cacheResyncPeriodSeconds ?? 0) > 0 && !args?.discardReservedNodes;
  const { resyncMethod = 'Autodetect', informerMode = 'Dedicated' } = args?.cache ?? {};
  return {
    profile: profile.schedulerName ?? 'default-scheduler',
    scoring: unscored ? { type: 'None' } : (args?.scoringStrategy ?? { type: 'LeastAllocated' }),
    caching,
    cache: caching ? { resyncMethod, informerMode } : undefined,
    addedAffinity: profile.pluginConfig?.find(({ name }) => name === 'NodeAffinity')?.args?.addedAffinity,
    lease:
      election.leaderElect === false
        ? undefined
        : {
            namespace: election.resourceNamespace ?? 'kube-system',
            name: election.resourceName ?? 'kube-scheduler',
          },
  };
}

/** Whether a scheduler's profile lets it put any pod on the node. */
export function mayUse({ addedAffinity }: Pick<SchedulerSettings, 'addedAffinity'>, node: Node): boolean {
  return selects({ affinity: { nodeAffinity: addedAffinity } }, node);
}
