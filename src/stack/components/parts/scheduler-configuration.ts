import { usageError } from '../../../base/errors.js';
import { milliseconds } from '../../../base/time.js';
import { openShiftMinor, type Platform } from '../../platform/detect.js';
import { cacheIsOn, type SchedulerSection } from '../../settings/scheduler.js';
import type { Inputs } from './descriptor.js';

export const PLUGIN = 'NodeResourceTopologyMatch';
export const DEFAULT_LEASE = 'nrtmatch-scheduler';

export interface LeaseName {
  readonly namespace: string;
  readonly name: string;
}

/** The first minor version whose scheduler knows each field. An unknown field keeps the scheduler from starting. */
const SINCE = { informerMode: 28, resyncScope: 29, preemptionMode: 35 };

/** Whether kubelets leave finished pods out of the fingerprint: from 1.34, and from OpenShift 4.20, which is 1.33. */
function listsActivePodsOnly({ kind, version, minor }: Platform): boolean {
  return minor >= 34 || (kind !== 'Kubernetes' && openShiftMinor(version) >= 20);
}

function pluginArgs({ settings, facts, warn }: Inputs<SchedulerSection>, minor: number) {
  const { scoring, discardReservedNodes, preemptionMode } = settings;
  const { resyncPeriod, ...given } = settings.cache;
  const chosen: Record<string, string | undefined> = { ...given, preemptionMode };
  for (const [field, since] of Object.entries(SINCE)) {
    if (chosen[field] && minor < since) {
      throw usageError(
        `The scheduler v0.${minor} does not know ${field} and would not start; it needs v0.${since} or later.`,
        `Leave ${field} out.`,
      );
    }
  }
  if (!cacheIsOn(settings) && (Object.values(given).some(Boolean) || preemptionMode === 'Enabled'))
    warn(
      "The scheduler's cache is off, so its settings do nothing. Turn it on with --sched-resync-period 5s.",
    );
  if (given.resyncScope === 'All')
    warn('With resyncScope All, the scheduler spins a CPU core once its watch ends. Prefer OnlyResources.');
  const informerMode = listsActivePodsOnly(facts.platform) ? 'Shared' : 'Dedicated';
  if (cacheIsOn(settings) && given.informerMode && given.informerMode !== informerMode)
    warn(
      `With informerMode ${given.informerMode} on this version of Kubernetes, a finished pod can keep the scheduler's cache from reloading its node. Prefer ${informerMode}.`,
    );
  const cache = {
    foreignPodsDetect: given.foreignPodsDetect ?? 'OnlyExclusiveResources',
    resyncMethod: given.resyncMethod ?? 'Autodetect',
    informerMode: minor < SINCE.informerMode ? undefined : (given.informerMode ?? informerMode),
    resyncScope: minor < SINCE.resyncScope ? undefined : (given.resyncScope ?? 'OnlyResources'),
  };
  return {
    scoringStrategy: scoring.type === 'None' ? undefined : scoring,
    ...(cacheIsOn(settings) ? { cacheResyncPeriodSeconds: milliseconds(resyncPeriod) / 1000, cache } : {}),
    discardReservedNodes: discardReservedNodes || undefined,
    preemptionMode,
  };
}

/** The KubeSchedulerConfiguration for a scheduler built from Kubernetes 1.`minor`. */
export function schedulerConfiguration(
  inputs: Inputs<SchedulerSection>,
  minor: number,
  lease: LeaseName | undefined,
): object {
  const { profileName, scoring } = inputs.settings;
  const plugin = [{ name: PLUGIN }];
  // The plugin lets any pod onto a node without an NRT, so the profile is confined to the nodes that have an updater.
  const confinement = inputs.covered
    ? [{ name: 'NodeAffinity', args: { addedAffinity: inputs.covered } }]
    : [];
  return {
    apiVersion: 'kubescheduler.config.k8s.io/v1',
    kind: 'KubeSchedulerConfiguration',
    // With the default leader election, the scheduler would compete for the lease of the cluster's own scheduler.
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
        pluginConfig: [{ name: PLUGIN, args: pluginArgs(inputs, minor) }, ...confinement],
      },
    ],
  };
}
