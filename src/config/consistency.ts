import { UsageError } from '../base/errors.js';
import { milliseconds } from '../base/time.js';
import { COMPONENT_NAMES } from '../components/registry.js';
import { cacheIsOn } from '../settings/scheduler.js';
import type { Config } from './config.js';

const RESERVED_KEY = /^(app\.kubernetes\.io\/(managed-by|component|name)$|applyset\.kubernetes\.io\/|tasd\/)/;

/** Refuses settings that are valid one by one and cannot work together. */
export function checkConsistency(config: Config): Config {
  const { kubelet, scheduler, updater, wait, deploy } = config;
  const reserved = COMPONENT_NAMES.flatMap((component) =>
    Object.keys({ ...config[component].labels, ...config[component].annotations }),
  ).find((key) => RESERVED_KEY.test(key));
  const lease = scheduler.lease?.includes('/')
    ? scheduler.lease
    : `${scheduler.namespace}/${scheduler.lease ?? ''}`;
  const rules: [broken: boolean, message: string, hint: string][] = [
    [
      !kubelet.topologyManagerPolicy !== !kubelet.topologyManagerScope,
      'RTE ignores a topology manager policy without a scope, and the reverse.',
      'Give both --topology-manager-policy and --topology-manager-scope, or neither.',
    ],
    [
      kubelet.policySource !== 'auto' && !!kubelet.topologyManagerPolicy,
      `RTE cannot both be given its policy and take it from the kubelet's ${kubelet.policySource}.`,
      'Drop --kubelet-policy-source, or --topology-manager-policy and --topology-manager-scope.',
    ],
    [
      cacheIsOn(scheduler) && !updater.fingerprints,
      "The scheduler's cache never reloads a node without pod fingerprints.",
      'Drop --updater-pfp-enable=false, or turn the cache off with --sched-resync-period 0.',
    ],
    [
      milliseconds(scheduler.cache.resyncPeriod) % 1000 !== 0,
      `The scheduler counts its resync period in whole seconds, not ${scheduler.cache.resyncPeriod}.`,
      'Give 5s or more, or 0 for no cache.',
    ],
    [
      scheduler.profileName === 'default-scheduler',
      "A profile named default-scheduler would compete with the cluster's scheduler for every pod.",
      'Choose another --sched-profile-name.',
    ],
    [
      /^kube-system\/(kube-(scheduler|controller-manager)|tasd-lock)$/.test(lease),
      `The Lease ${lease} is another program's.`,
      'Choose another --sched-leader-elect-resource.',
    ],
    [
      milliseconds(wait.interval) < 10,
      'The polling interval is too short.',
      'Give a --wait-interval of 10ms or more.',
    ],
    [
      parseInt(deploy.canary ?? '1', 10) === 0,
      'A canary of no nodes would test nothing.',
      'Give --canary 1 or more.',
    ],
    [
      parseInt(updater.maxUnavailable, 10) === 0,
      'With updater.maxUnavailable 0, no pod could ever be replaced.',
      'Give 1 or more.',
    ],
    [
      reserved !== undefined,
      `tasd sets the key ${reserved ?? ''} itself.`,
      'Leave it out of labels and annotations.',
    ],
  ];
  const problems = rules
    .filter(([broken]) => broken)
    .map(([, message, hint]) => ({ reason: 'InvalidInput', message, hint }));
  if (problems.length > 0) throw new UsageError(...problems);
  return config;
}
