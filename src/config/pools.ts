import { mapValues, partition, pickBy } from 'es-toolkit';
import { overlay } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { byName } from '../base/text.js';
import type { LeftAlone, Pool } from '../components/parts/pool.js';
import type { Component } from '../components/registry.js';
import { complementOf } from '../kube/complement.js';
import type { Requirement } from '../kube/types.js';
import type { UpdaterSettings } from '../settings/component.js';
import type { PoolSettings } from '../settings/pool.js';
import type { SharedSettings } from '../settings/shared.js';
import type { Flat } from './paths.js';
import type { Spec } from './spec.js';

/** A component on some nodes, with the settings that hold there: a pool, or the component as a whole. */
export interface Site {
  readonly pool?: Pool;
  readonly settings: UpdaterSettings;
  readonly shared: SharedSettings;
}

const MOST_ALTERNATIVES = 500;

export function hasPools({ pools }: Pick<Spec, 'pools'>): boolean {
  return Object.keys(pools).length > 0;
}

export function hasSelector({ nodeSelector = {} }: Pick<PoolSettings, 'nodeSelector'>): boolean {
  return Object.keys(nodeSelector).length > 0;
}

/** The names of the pools that a component serves. */
export function poolsOf({ pools }: Spec, component: string): string[] {
  return Object.keys(pools)
    .filter((name) => pools[name]?.updater?.toLowerCase() === component)
    .sort(byName);
}

/** The node selector of each pool that has no updater. It is empty for a pool that takes all other nodes. */
export function poolsLeftAlone({ pools }: Pick<Spec, 'pools'>): LeftAlone {
  const chosen = pickBy(pools, ({ updater }) => updater === 'none');
  return mapValues(chosen, (pool) => pool?.nodeSelector ?? {});
}

/** Alternatives, one of which each node meets that is not left alone. Undefined if none is left alone. */
export function nodesInUse(spec: Pick<Spec, 'pools'>): Pool['outside'] {
  const [left, served] = partition(Object.values(spec.pools), ({ updater }) => updater === 'none');
  if (left.every(hasSelector)) return outsideOf(left);
  return served.map(({ nodeSelector = {} }) =>
    Object.entries(nodeSelector).map(([key, value]) => ({ key, operator: 'In', values: [value] })),
  );
}

function outsideOf(pools: readonly PoolSettings[]): Pool['outside'] {
  const selectors = pools.filter(hasSelector).map(({ nodeSelector = {} }) => nodeSelector);
  const alternatives: Requirement[][] = [];
  for (const alternative of complementOf(selectors)) {
    if (alternatives.push(alternative) > MOST_ALTERNATIVES)
      throw usageError(
        `The nodes outside all pools would take a node affinity of more than ${MOST_ALTERNATIVES} terms.`,
        'Select the pools by the same labels, or give every pool a nodeSelector.',
      );
  }
  return selectors.length > 0 ? alternatives : undefined;
}

/** RTE cannot both be told its policy and scope and have a source of them, so a pool that chooses one does not inherit the other. */
function kubeletOf({ kubelet }: Spec, { updater, kubelet: own }: PoolSettings): SharedSettings['kubelet'] {
  const { dir, configPath, topologyManagerPolicy, topologyManagerScope } = kubelet;
  const isTold = own.topologyManagerPolicy && (own.topologyManagerScope ?? topologyManagerScope);
  const forRte = own.policySource
    ? { dir, configPath, topologyManagerPolicy }
    : { ...kubelet, ...(isTold && { policySource: 'auto' }) };
  const inherited = updater === 'NFD' ? { dir, topologyManagerPolicy, topologyManagerScope } : forRte;
  return overlay({ policySource: 'auto', ...inherited }, own) as SharedSettings['kubelet'];
}

function siteOf(spec: Spec, base: UpdaterSettings, name: string, own: PoolSettings): Site {
  const { image = base.image, resources = base.resources, tolerations = base.tolerations } = own;
  const { config = base.config, priorityClassName = base.priorityClassName, patches = [] } = own;
  const settings = {
    ...base,
    image,
    resources,
    tolerations,
    config,
    priorityClassName,
    patches,
    nodeSelector: (hasSelector(own) && own.nodeSelector) || base.nodeSelector,
    labels: { ...base.labels, ...own.labels },
    annotations: { ...base.annotations, ...own.annotations },
  };
  const { syncPeriod, verbose, maxUnavailable } = own;
  const notify = spec.updater.notify && own.updater !== 'NFD';
  const updater = overlay(spec.updater, { syncPeriod, verbose, maxUnavailable, notify }) as Spec['updater'];
  return {
    pool: { name, outside: hasSelector(own) ? undefined : outsideOf(Object.values(spec.pools)) },
    settings,
    shared: { ...spec, kubelet: kubeletOf(spec, own), updater },
  };
}

/** An updater's pools, or those of them that `only` names. Without pools, and for any other component, the whole. */
export function sitesOf(spec: Spec, { name, updater }: Component, only?: readonly string[]): Site[] {
  const settings = spec[name] as UpdaterSettings;
  if (!updater || !hasPools(spec)) return [{ settings, shared: spec }];
  return poolsOf(spec, name).flatMap((pool) => {
    const own = spec.pools[pool];
    return own && (only?.includes(pool) ?? true) ? siteOf(spec, settings, pool, own) : [];
  });
}

/** The pool that a setting belongs to, as "gpu" for "pools.gpu.image". */
export function poolOfSetting(path: string): string | undefined {
  return /^pools\.([^.]+)/.exec(path)?.[1];
}

/** Whether a setting is one of a pool that has no updater. `settings` has the pool's other settings. */
export function isOfPoolLeftAlone(path: string, settings: Flat): boolean {
  return settings[`pools.${poolOfSetting(path) ?? ''}.updater`] === 'none';
}
