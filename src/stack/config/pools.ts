import { overlay } from '../../base/data.js';
import { usageError } from '../../base/errors.js';
import { byName } from '../../base/text.js';
import { complementOf } from '../../kube/complement.js';
import type { Requirement } from '../../kube/types.js';
import type { Pool } from '../components/parts/pool.js';
import type { Component } from '../components/registry.js';
import type { UpdaterSettings } from '../settings/component.js';
import type { PoolSettings } from '../settings/pool.js';
import type { SharedSettings } from '../settings/shared.js';
import type { FlatSettings } from './paths.js';
import type { Spec } from './spec.js';

/**
 * One pool of an updater, with the settings that apply there after inheritance. A component that is no updater
 * resolves to a single pool with an empty name.
 */
export interface ResolvedPool {
  readonly pool: Pool;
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

/** The component that serves a pool, or `none`. A pool that names no updater follows `updater.type`. */
export function updaterOf({ pools, updater }: Pick<Spec, 'pools' | 'updater'>, pool: string): string {
  return (pools[pool]?.updater ?? updater.type).toLowerCase();
}

/** The names of the pools that a component serves. For `none`, they are the pools that are left alone. */
export function poolsOf(spec: Spec, component: string): string[] {
  return Object.keys(spec.pools)
    .filter((name) => updaterOf(spec, name) === component)
    .sort(byName);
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

/**
 * A pool's kubelet settings, merged over the config's. RTE takes either a stated policy and scope, or a
 * `policySource` to read them from. So a pool that sets one of the two does not inherit the other.
 */
function kubeletOf(
  { kubelet }: Spec,
  { kubelet: own }: PoolSettings,
  isNfd: boolean,
): SharedSettings['kubelet'] {
  const { dir, configPath, topologyManagerPolicy, topologyManagerScope } = kubelet;
  const isTold = own.topologyManagerPolicy && (own.topologyManagerScope ?? topologyManagerScope);
  const forRte = own.policySource
    ? { dir, configPath, topologyManagerPolicy }
    : { ...kubelet, ...(isTold && { policySource: 'auto' }) };
  const inherited = isNfd ? { dir, topologyManagerPolicy, topologyManagerScope } : forRte;
  return overlay({ policySource: 'auto', ...inherited }, own) as SharedSettings['kubelet'];
}

function resolvePool(spec: Spec, base: UpdaterSettings, name: string, own: PoolSettings): ResolvedPool {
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
  const isNfd = updaterOf(spec, name) === 'nfd';
  const notify = spec.updater.notify && !isNfd;
  const updater = overlay(spec.updater, { syncPeriod, verbose, maxUnavailable, notify }) as Spec['updater'];
  return {
    pool: { name, outside: hasSelector(own) ? undefined : outsideOf(Object.values(spec.pools)) },
    settings,
    shared: { ...spec, kubelet: kubeletOf(spec, own, isNfd), updater },
  };
}

/** An updater's own section (`rte` or `nfd`), merged over the section `updater`, which applies to both. */
function settingsOfUpdater({ updater: common, ...spec }: Spec, { name }: Component): UpdaterSettings {
  const own = spec[name] as UpdaterSettings;
  return {
    ...own,
    labels: { ...common.labels, ...own.labels },
    annotations: { ...common.annotations, ...own.annotations },
    resources: own.resources ?? common.resources,
    nodeSelector: hasSelector(own) ? own.nodeSelector : common.nodeSelector,
    tolerations: own.tolerations.length > 0 ? own.tolerations : common.tolerations,
  };
}

/** A component's settings. The type is wider than most sections, so read only the fields that the component has. */
export function settingsOf(spec: Spec, component: Component): UpdaterSettings {
  return component.updater ? settingsOfUpdater(spec, component) : (spec[component.name] as UpdaterSettings);
}

/**
 * Resolves an updater's pools, or just the pools that `only` names. Any other component, and a config without pools,
 * gives a single pool with an empty name.
 */
export function resolvePools(spec: Spec, component: Component, only?: readonly string[]): ResolvedPool[] {
  const settings = settingsOf(spec, component);
  if (!component.updater || !hasPools(spec)) return [{ pool: { name: '' }, settings, shared: spec }];
  return poolsOf(spec, component.name).flatMap((pool) => {
    const own = spec.pools[pool];
    return own && (only?.includes(pool) ?? true) ? resolvePool(spec, settings, pool, own) : [];
  });
}

/** The pool that a setting belongs to, as "gpu" for "pools.gpu.image". */
export function poolOfSetting(path: string): string | undefined {
  return /^pools\.([^.]+)/.exec(path)?.[1];
}

/** Whether the setting at `path` belongs to a pool that has "updater: none" in `settings`. */
export function isOfPoolLeftAlone(path: string, settings: FlatSettings): boolean {
  return settings[`pools.${poolOfSetting(path) ?? ''}.updater`] === 'none';
}
