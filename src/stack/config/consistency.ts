import { omit, pickBy } from 'es-toolkit';
import { UsageError } from '../../base/errors.js';
import { toJson } from '../../base/json.js';
import { nameSome } from '../../base/text.js';
import { milliseconds } from '../../base/time.js';
import { COMPONENT_NAMES, UPDATERS } from '../components/registry.js';
import type { Customisation } from '../settings/component.js';
import type { PoolSettings } from '../settings/pool.js';
import { cacheIsOn } from '../settings/scheduler.js';
import type { SharedSettings } from '../settings/shared.js';
import type { Config } from './config.js';
import { hasPools, hasSelector, type ResolvedPool, resolvePools } from './pools.js';
import { type Spec, splitConfig } from './spec.js';

const RESERVED_KEY = /^(app\.kubernetes\.io\/(managed-by|component|name)$|applyset\.kubernetes\.io\/|tasd\/)/;

type ConsistencyRule = [broken: boolean, message: string, hint: string];

/** The rules for the updater settings, which apply both to the config as a whole and to each pool. */
function updaterRules(
  { kubelet, updater }: SharedSettings,
  customised: readonly Pick<Customisation, 'labels' | 'annotations'>[],
): ConsistencyRule[] {
  const reserved = customised
    .flatMap(({ labels, annotations }) => Object.keys({ ...labels, ...annotations }))
    .find((key) => RESERVED_KEY.test(key));
  return [
    [
      !!kubelet.topologyManagerScope && !kubelet.topologyManagerPolicy,
      'RTE ignores a topology manager scope without a policy.',
      'Give both --topology-manager-policy and --topology-manager-scope, or no scope.',
    ],
    [
      kubelet.policySource !== 'auto' && !!kubelet.topologyManagerScope,
      `RTE cannot both be given its policy and take it from the kubelet's ${kubelet.policySource}.`,
      'Drop --kubelet-policy-source, or --topology-manager-scope.',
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
}

function leftAloneRule(name: string, { updater, kubelet, ...rest }: PoolSettings): ConsistencyRule {
  const given = pickBy(
    { ...omit(rest, ['nodeSelector', 'allowEmpty']), ...kubelet },
    (value) => value !== undefined,
  );
  const keys = Object.keys(given);
  return [
    updater === 'none' && keys.length > 0,
    `The pool ${name} has no updater and is left alone, so its ${nameSome(keys)} would have no effect.`,
    'Give it only a nodeSelector, or an updater.',
  ];
}

function poolRules(spec: Spec): ConsistencyRule[] {
  const open = Object.entries(spec.pools)
    .filter(([, pool]) => !hasSelector(pool))
    .map(([name]) => name);
  const ofEach = UPDATERS.flatMap((updater) => resolvePools(spec, updater)).flatMap(
    ({ pool, settings, shared }) =>
      pool.name
        ? updaterRules(shared, [settings]).map(([broken, message]): ConsistencyRule => [
            broken,
            `In the pool ${pool.name}: ${message}`,
            `Correct pools.${pool.name}.`,
          ])
        : [],
  );
  return [
    [
      open.length > 1,
      `The pools ${nameSome(open)} have no nodeSelector, and only one can take all other nodes.`,
      'Give the others a nodeSelector.',
    ],
    [
      hasPools(spec) && Object.values(spec.pools).every(({ updater }) => updater === 'none'),
      'No pool has an updater, so the stack would have no node.',
      'Add a pool for the nodes that are to be aligned. "rest: {}" takes all other nodes.',
    ],
    ...Object.entries(spec.pools).map(([name, pool]) => leftAloneRule(name, pool)),
    ...ofEach,
  ];
}

/** Whether a patch, or RTE's own config file, makes RTE put all pods into its fingerprint. */
function isToldToCoverAll(spec: Spec, { settings }: ResolvedPool): boolean {
  return /fingerprint-?method\W+all\b/i.test(toJson([spec.rte.patches, settings.patches, settings.config]));
}

/**
 * The rules that keep the scheduler's cache working. The cache reloads a node only when the updater has published a
 * fingerprint of the same pods that the scheduler counts.
 */
function resyncRules(spec: Spec): ConsistencyRule[] {
  if (!cacheIsOn(spec.scheduler)) return [];
  const { resyncMethod = 'Autodetect' } = spec.scheduler.cache;
  const used = UPDATERS.filter(({ name }) => hasPools(spec) || name === spec.updater.type.toLowerCase());
  return used.flatMap((updater) =>
    resolvePools(spec, updater).flatMap((resolved): ConsistencyRule[] => {
      const { syncPeriod, notify } = resolved.shared.updater;
      const isRte = updater.name === 'rte';
      const who = `${updater.name.toUpperCase()}${resolved.pool.name ? ` in the pool ${resolved.pool.name}` : ''}`;
      const coversAll = !isRte || isToldToCoverAll(spec, resolved);
      return [
        [
          resyncMethod === (coversAll ? 'OnlyExclusiveResources' : 'All'),
          `With resyncMethod ${resyncMethod}, the scheduler's cache never reloads a node, since the fingerprint of ${who} covers ${coversAll ? 'all pods' : 'only pods with exclusive resources'}.`,
          'Set scheduler.cache.resyncMethod to Autodetect, which follows the updater.',
        ],
        [
          isRte && milliseconds(syncPeriod) === 0 && !notify && !spec.openshift.criHooks,
          `With a sync period of 0, ${who} scans only once, so the scheduler's cache never reloads a node.`,
          'Give it a sync period above 0, or turn the cache off with --sched-resync-period 0.',
        ],
      ];
    }),
  );
}

/** Refuses settings that are valid one by one and cannot work together. */
export function checkConsistency(config: Config): Config {
  const { scheduler, updater, wait, deploy } = config;
  const lease = scheduler.lease?.includes('/')
    ? scheduler.lease
    : `${scheduler.namespace}/${scheduler.lease ?? ''}`;
  const rules: ConsistencyRule[] = [
    ...updaterRules(config, [updater, ...COMPONENT_NAMES.map((name) => config[name])]),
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
      config.routing.enabled && scheduler.replicas === 0,
      'Routed pods would stay Pending, since the scheduler has no replicas.',
      'Give it one, or turn routing off.',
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
  ];
  const { spec } = splitConfig(config);
  // Each pool inherits a mistake in the top-level settings. To report it once, the pools are checked only if the
  // top-level settings pass.
  const problems = (rules.some(([broken]) => broken) ? rules : [...poolRules(spec), ...resyncRules(spec)])
    .filter(([broken]) => broken)
    .map(([, message, hint]) => ({ reason: 'InvalidInput', message, hint }));
  if (problems.length > 0) throw new UsageError(...problems);
  return config;
}
