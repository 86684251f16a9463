import { uniq } from 'es-toolkit';
import { command } from '../../base/command.js';
import { usageError } from '../../base/errors.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { nameNodes, nameSome, suggest } from '../../base/text.js';
import { poolOf, takesOtherNodes } from '../../stack/components/parts/pool.js';
import { type Component, UPDATERS } from '../../stack/components/registry.js';
import { hasSelector, poolOfSetting, poolsOf, settingsOf, updaterOf } from '../../stack/config/pools.js';
import type { Spec } from '../../stack/config/spec.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { writes } from '../../engine/plan/change.js';
import { rollsByItself } from '../../engine/wait/readiness.js';
import { namesOf } from '../../kube/nodes.js';
import { describe, keyOf, type KubeObject } from '../../kube/objects.js';
import { matchesSelector, selects, serves } from '../../kube/placement.js';
import type { Workload } from '../../kube/types.js';
import type { PoolSettings } from '../../stack/settings/pool.js';
import { isAll } from '../../stack/selection.js';
import { type StackChange, wantedIn } from '../pipeline/stack-change.js';
import { asksKubelet, grantsAny } from '../../stack/updaters/policy-sources.js';
import { isPoolRecord, poolsLeftAloneIn } from '../../stack/updaters/pool-record.js';
import { isUpdater } from '../../stack/updaters/recognise.js';

/** Refuses a word or a pool that would select nothing. */
export function checkPools(
  { words, pools }: { words: readonly string[]; pools?: readonly string[] },
  spec: Spec,
  named: readonly Component[],
): void {
  const known = Object.keys(spec.pools);
  for (const pool of pools ?? []) {
    if (!known.includes(pool))
      throw usageError(
        `The config has no pool "${pool}".`,
        known.length > 0
          ? `${suggest(pool, known)} To delete a pool, run "${command`tasd remove --pool ${pool}`}".`
          : 'Pass the config with -f, or --reuse-config.',
      );
    if (updaterOf(spec, pool) === 'none')
      throw usageError(
        `The pool ${pool} has no updater, so it has no objects of its own.`,
        'Leave --pool out, so that the other pools and the scheduler learn of it.',
      );
    if (!named.some(({ name }) => poolsOf(spec, name).includes(pool)))
      throw usageError(
        `The pool ${pool} runs ${updaterOf(spec, pool)}, which this run leaves out.`,
        'Name that updater, or no component.',
      );
  }
  const idle = UPDATERS.find(
    ({ name }) =>
      words.some((word) => word.toLowerCase() === name) && !named.some((each) => each.name === name),
  );
  if (idle)
    throw usageError(
      `No pool ${pools ? 'of this run ' : ''}runs ${idle.name}.`,
      `Give a pool "updater: ${idle.name}", or leave the word out.`,
    );
}

/** What the config says of pools and the run does not act on. */
export function poolWarnings(spec: Spec, words: readonly string[], run: readonly Component[]): string[] {
  const left = UPDATERS.filter(({ name }) => isAll(words) && !run.some((each) => each.name === name)).flatMap(
    ({ name }) => poolsOf(spec, name),
  );
  const unused = UPDATERS.filter(
    (updater) =>
      hasSelector(settingsOf(spec, updater)) &&
      poolsOf(spec, updater.name).length > 0 &&
      poolsOf(spec, updater.name).every((name) => hasSelector(spec.pools[name] ?? {})),
  );
  return [
    ...(left.length > 0
      ? [`"components" leaves out the updater of the pool ${nameSome(left)}. Add topology-updater to it.`]
      : []),
    ...unused.map(
      ({ name }) => `The nodeSelector for ${name} has no effect, since each of its pools has its own.`,
    ),
  ];
}

/** A run on some pools neither applies nor records what its flags say of the others. `paths` are those of the flags. */
export function unappliedSettings(paths: readonly string[], pools: readonly string[]): string[] {
  const others = uniq(paths.flatMap((path) => poolOfSetting(path) ?? [])).filter(
    (pool) => !pools.includes(pool),
  );
  return others.map(
    (pool) =>
      `What you set for the pool ${pool} has no effect, since this run leaves that pool out. To apply it, add ${command`--pool ${pool}`}.`,
  );
}

/** Without nodes to look at, the overlaps that the selectors alone show. */
export function nestedPools({ pools }: Spec): Finding[] {
  const selecting = Object.entries(pools).filter(([, pool]) => hasSelector(pool));
  const within = (inner: PoolSettings, outer: PoolSettings) =>
    matchesSelector({ matchLabels: outer.nodeSelector }, inner.nodeSelector ?? {});
  return selecting.flatMap(([name, pool]) =>
    selecting
      .filter(([, other]) => other !== pool && within(pool, other))
      .map(([other]) =>
        fault(
          'PoolOverlap',
          `The pool ${other} also selects every node of the pool ${name}, ${[pool, pools[other]].some((each) => each?.updater === 'none') ? 'so nodes that are to be left alone will get an updater' : 'so one of their pods will stay Pending there'}.`,
          'Give the pools selectors that exclude each other.',
          { subject: 'pools' },
        ),
      ),
  );
}

/** Why a run cannot leave this DaemonSet of a component as it is. */
function harmTo(
  updater: Workload,
  component: string,
  { changes, inventories }: ChangeSet,
): string | undefined {
  const own = changes.filter(({ waitable }) => waitable.component === component);
  const letsAsk = (role?: KubeObject) => grantsAny(role, updater, ['nodes/configz', 'nodes/proxy']);
  if (!poolOf(updater)) return 'belongs to no pool';
  if (
    own.some(
      ({ manifest }) => isUpdater(manifest) && manifest.metadata.namespace !== updater.metadata.namespace,
    )
  )
    return 'would lose its rights to the new namespace';
  if (asksKubelet(updater) && own.some(({ live, manifest }) => letsAsk(live) && !letsAsk(manifest)))
    return 'would lose the right to ask its kubelet';
  const isOnTrial = !rollsByItself(updater) && inventories.some(({ content }) => content.canary);
  return isOnTrial ? 'has an unfinished canary' : undefined;
}

/** What a run on some pools cannot do without harming the DaemonSets that it leaves alone. */
export function guardSpared(changeSet: ChangeSet): Finding[] {
  const hint = 'Run it without --pool.';
  return changeSet.spared.flatMap(({ component, live }) => {
    const cause = isUpdater(live) && harmTo(live, component, changeSet);
    return cause
      ? fault('OtherPools', `${describe(live)}, which this run leaves out, ${cause}.`, hint, {
          subject: 'pools',
        })
      : [];
  });
}

/** A removal writes to no other pool, so the pool without a selector still avoids the removed pool's nodes. */
export function adviseVacatedNodes({ prune }: ChangeSet, updaters: readonly Workload[]): Finding[] {
  const leaving = prune.targets.map(({ live }) => live).filter(isUpdater);
  const heir = updaters.find((each) => takesOtherNodes(each) && !leaving.map(keyOf).includes(keyOf(each)));
  if (!heir || !leaving.some(poolOf)) return [];
  const message = `The pool ${poolOf(heir) ?? ''} takes every node that no other pool selects.`;
  return [warning('VacatedNodes', message, 'Its next deploy gives it the nodes of the removed pools.')];
}

/** A node that is to be left alone must get no updater. */
export function guardLeftAlone({ changeSet, nodes }: StackChange): Finding[] {
  const wanted = wantedIn(changeSet);
  const leftAlone = poolsLeftAloneIn(wanted).filter((pool) => !pool.otherNodes);
  return wanted.filter(isUpdater).flatMap((updater) =>
    leftAlone.flatMap(({ name, placement }) => {
      const shared = namesOf(nodes.filter((node) => selects(placement, node) && serves(updater, node)));
      const message = `${describe(updater)} selects ${nameNodes(shared)}, which the pool ${name} is to leave alone.`;
      const hint = 'Narrow a nodeSelector, or relabel those nodes.';
      return shared.length > 0
        ? fault('PoolOverlap', message, hint, { nodes: shared, subject: 'pools' })
        : [];
    }),
  );
}

/** Whether a run writes an updater or the record of the pools. If not, only the nodes can have made two pools overlap. */
export function changesPools({ changes }: ChangeSet): boolean {
  return changes.some(
    (change) => writes(change) && (isUpdater(change.manifest) || isPoolRecord(change.manifest)),
  );
}
