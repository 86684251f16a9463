import { partition } from 'es-toolkit';
import type { Member } from '../../engine/plan/comparison.js';
import { type Inventory, listedIn } from '../../engine/state/inventory.js';
import { isInstalled } from '../../engine/state/recovery.js';
import { isUpdaterName, UPDATERS } from '../../stack/components/registry.js';
import { isOfPoolLeftAlone, poolOfSetting, poolsOf } from '../../stack/config/pools.js';
import { isUpdaterMember, poolOfMember } from '../../stack/updaters/pool-members.js';
import { isPoolRecord } from '../../stack/updaters/pool-record.js';
import type { Part } from '../revisions/format.js';
import type { ChangeRequest } from './request.js';

/** What a run may touch. */
export interface Scope {
  /** The components that are made to match what is wanted. */
  readonly named: readonly string[];
  /** The components that the named components depend on. They are applied, but none of their objects is deleted. */
  readonly implied: readonly string[];
  /** The components that the run removes entirely. */
  readonly retiring: readonly string[];
  /** If present, the run touches only these pools of the named updaters. */
  readonly pools?: readonly string[];
  /** Whether the run may delete this object, if it is not wanted. */
  readonly includes: (member: Member) => boolean;
}

export function scopeOf({
  named = [],
  implied = [],
  retiring = [],
  pools,
}: Partial<Omit<Scope, 'includes'>>): Scope {
  const includes = (member: Member) => {
    const { component } = member;
    // The record of the pools belongs to the `api` component, but the updaters decide whether it is wanted.
    if (isPoolRecord(member.ref))
      return retiring.includes(component) || [...named, ...implied].some(isUpdaterName);
    if (implied.includes(component)) return false;
    if (!pools || retiring.includes(component)) return true;
    return (
      named.includes(component) && (!isUpdaterName(component) || pools.includes(poolOfMember(member) ?? ''))
    );
  };
  return { named, implied, retiring, pools, includes };
}

export function componentsIn({ named, implied, retiring }: Scope): string[] {
  return [...implied, ...named, ...retiring];
}

/**
 * The pools that an inventory lists, whether or not their DaemonSets exist. An updater without pools is listed as the
 * pool with the empty name.
 */
export function listedPools({ component, content }: Inventory): string[] {
  return listedIn(content)
    .map((ref) => ({ component, ref }))
    .flatMap((member) => poolOfMember(member) ?? (isUpdaterMember(member) ? '' : []));
}

/** The updaters that a deploy removes, because of --replace-updater or because the config has dropped their last pool. */
function retiredUpdaters(
  { spec, options, pools, everyUpdater }: ChangeRequest,
  deployed: readonly string[],
  inventories: readonly Inventory[],
): string[] {
  if (pools || !deployed.some(isUpdaterName)) return [];
  const hasOnlyPools = (inventory: Inventory) => {
    const listed = listedPools(inventory);
    return listed.length > 0 && !listed.includes('');
  };
  const dropped = everyUpdater ? inventories.filter(hasOnlyPools).map(({ component }) => component) : [];
  return UPDATERS.map(({ name }) => name)
    .filter((name) => !deployed.includes(name) && poolsOf(spec, name).length === 0)
    .filter((name) => options.deploy.replaceUpdater || dropped.includes(name));
}

/** Returns `routing` if the deploy removes it. A deploy of the scheduler does so if its config turns routing off. */
function retiredRouting(
  { spec, provenance }: ChangeRequest,
  deployed: readonly string[],
  inventories: readonly Inventory[],
  wasEnabled: boolean,
): string[] {
  const isOff = !spec.routing.enabled && (wasEnabled || provenance.paths.includes('routing.enabled'));
  const isThere = inventories.some((each) => each.component === 'routing' && isInstalled(each));
  return isOff && isThere && deployed.includes('scheduler') && !deployed.includes('routing')
    ? ['routing']
    : [];
}

/** The scope of a deploy or a rollback. `deployed` lists the named components and their dependencies. */
export function deployScope(
  request: ChangeRequest,
  deployed: readonly string[],
  inventories: readonly Inventory[],
  wasRoutingEnabled = false,
): Scope {
  const named: string[] = request.named.map(({ name }) => name);
  return scopeOf({
    named: deployed.filter((name) => named.includes(name)),
    implied: deployed.filter((name) => !named.includes(name)),
    retiring: request.restoring?.retiring ?? [
      ...retiredUpdaters(request, deployed, inventories),
      ...retiredRouting(request, deployed, inventories, wasRoutingEnabled),
    ],
    pools: request.pools,
  });
}

/** An updater's pools according to its inventory and its stored config. */
export function recordedPools(inventory: Inventory, part: Part | undefined): string[] {
  const settings = part?.settings ?? {};
  const declared = Object.keys(settings)
    .filter((path) => !isOfPoolLeftAlone(path, settings))
    .flatMap((path) => poolOfSetting(path) ?? []);
  return [...listedPools(inventory), ...declared];
}

/** The scope of a removal. With --pool, an updater is removed entirely if all of its recorded pools are named. */
export function removalScope(
  { named, pools }: Pick<ChangeRequest, 'named' | 'pools'>,
  inventories: readonly Inventory[],
  stored: ReadonlyMap<string, Part | undefined>,
): Scope {
  if (!pools) return scopeOf({ retiring: named.map(({ name }) => name) });
  const poolsIn = (inventory: Inventory) => recordedPools(inventory, stored.get(inventory.component));
  const isChosen = (pool: string) => pools.includes(pool);
  const concerned = inventories.filter((each) => each.content.removing ?? poolsIn(each).some(isChosen));
  const [retiring, staying] = partition(concerned, (each) => poolsIn(each).every(isChosen));
  const namesOf = (some: readonly Inventory[]) => some.map(({ component }) => component);
  return scopeOf({ named: namesOf(staying), retiring: namesOf(retiring), pools });
}
