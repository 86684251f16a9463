import { sortBy, uniqBy } from 'es-toolkit';
import { canonical } from '../../base/data.js';
import type { Waitable } from '../../engine/waitable.js';
import { type KubeObject, refOf } from '../../kube/objects.js';
import { type Placement, requiring, termsOf } from '../../kube/placement.js';
import type { NodeAffinity } from '../../kube/types.js';
import { poolOf } from '../components/parts/pool.js';
import { hasPools, hasSelector, poolsOf, resolvePools } from '../config/pools.js';
import type { Spec } from '../config/spec.js';
import { isUpdaterMember, POLICY_SUFFIX } from './pool-members.js';
import {
  configuredPools,
  encodePools,
  idOf,
  isKnownSelector,
  isLeftAlone,
  poolServedBy,
  type RecordedPool,
} from './pool-record.js';
import { isUpdater, updaterIn } from './recognise.js';

// What a run does to the record of the pools, and what follows for the scheduler. No node plays a part in that.

/** What is in the cluster beside a run's own updaters. */
export interface Surroundings {
  /** The pools that are on record. */
  readonly pools: readonly RecordedPool[];
  /** Those of them whose DaemonSets are installed, and are neither written nor removed by the run. */
  readonly staying: readonly RecordedPool[];
  /** The nodes of the updaters that are not tasd's. */
  readonly foreign: readonly Placement[];
  /** The run writes only these pools. */
  readonly only?: readonly string[];
}

/** The config's pools, for a record that is written before their updaters are. */
function plannedPools(spec: Spec, recorded: readonly RecordedPool[]): RecordedPool[] {
  return configuredPools(spec).map((pool) =>
    isLeftAlone(pool) || isKnownSelector(recorded, pool.placement) ? pool : { ...pool, planned: true },
  );
}

/** The pools that are on record once a run has written the `declared` ones. */
function poolsAfter(
  spec: Spec,
  declared: readonly RecordedPool[],
  { pools, staying, only }: Surroundings,
): readonly RecordedPool[] {
  // A run without an updater changes no pool. But a scheduler that comes first is told of the config's pools.
  if (declared.length === 0)
    return staying.length === 0 && hasPools(spec) ? plannedPools(spec, pools) : pools;
  const saysWhatIsLeftAlone = !only && (hasPools(spec) || !staying.some(({ name }) => name));
  const stays = (pool: RecordedPool) =>
    isLeftAlone(pool)
      ? !saysWhatIsLeftAlone
      : staying.includes(pool) || poolsOf(spec, pool.updater).includes(pool.name);
  return uniqBy([...declared, ...pools.filter(stays), ...configuredPools(spec, [])], idOf);
}

/** The pools that a run's own DaemonSets serve. */
function declaredIn(spec: Spec, objects: readonly Pick<Waitable, 'component' | 'object'>[]): RecordedPool[] {
  return objects.flatMap(({ component, object }) => {
    const updater = isUpdaterMember({ component, ref: refOf(object) }) && updaterIn(object);
    if (!updater || !isUpdater(object) || POLICY_SUFFIX.test(object.metadata.name)) return [];
    const site = resolvePools(spec, updater).find(({ pool }) => pool.name === (poolOf(object) ?? ''));
    return poolServedBy(object, site?.shared.kubelet);
  });
}

/** The scheduler's plugin passes any node that has no NodeResourceTopology. So the scheduler keeps to these nodes. */
function coverageOf(placements: readonly Placement[]): NodeAffinity | undefined {
  const terms = placements.flatMap(termsOf);
  const isOpen = terms.some(
    ({ matchExpressions = [], matchFields = [] }) => [...matchExpressions, ...matchFields].length === 0,
  );
  return isOpen ? undefined : requiring(sortBy(uniqBy(terms, canonical), [canonical]));
}

/** An install with no pool, selector or target has no record, since nothing of it must outlive its updater. */
export function recordOf(pools: readonly RecordedPool[], spec: Spec): KubeObject | undefined {
  const isNeeded = pools.some(
    ({ name, placement, kubelet }) =>
      name !== '' || hasSelector(placement) || kubelet?.topologyManagerPolicy !== undefined,
  );
  return isNeeded ? encodePools(pools, spec.api) : undefined;
}

export interface PoolChange {
  /** Absent if the run leaves the record as it is, or if there is nothing to record. */
  readonly record?: KubeObject;
  /** The nodes that an updater is meant for after the run. It is absent if that is every node. */
  readonly covered?: NodeAffinity;
}

/** Without `surroundings` there is no cluster to ask, and the config's other pools are taken to be installed. */
export function poolChangeOf(
  spec: Spec,
  objects: readonly Pick<Waitable, 'component' | 'object'>[],
  surroundings?: Surroundings,
): PoolChange {
  const assumed = hasPools(spec) && !surroundings ? configuredPools(spec) : [];
  const around = surroundings ?? { pools: assumed, staying: assumed, foreign: [] };
  const declared = declaredIn(spec, objects).filter(({ name }) => around.only?.includes(name) ?? true);
  const pools = poolsAfter(spec, declared, around);
  const placementsOf = (some: readonly RecordedPool[]) =>
    uniqBy(some, idOf).flatMap((pool) => (isLeftAlone(pool) ? [] : pool.placement));
  const running = [...placementsOf([...declared, ...around.staying]), ...around.foreign];
  // While no updater is installed, the scheduler keeps to the nodes that had one, or that are to get one.
  const meant =
    [running, placementsOf(pools)].find(({ length }) => length > 0) ?? placementsOf(configuredPools(spec));
  return {
    record: pools === around.pools ? undefined : recordOf(pools, spec),
    covered: coverageOf(meant),
  };
}
