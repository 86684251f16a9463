import { uniq } from 'es-toolkit';
import { command } from '../../base/command.js';
import { usageError } from '../../base/errors.js';
import { fault, type Finding } from '../../base/finding.js';
import { nameSome, suggest } from '../../base/text.js';
import { matchesSelector } from '../../kube/placement.js';
import { type Component, UPDATERS } from '../components/registry.js';
import { isAll } from '../selection.js';
import type { PoolSettings } from '../settings/pool.js';
import { hasSelector, poolOfSetting, poolsOf, settingsOf, updaterOf } from './pools.js';
import type { Spec } from './spec.js';

/** Refuses a `--pool`, or the name of an updater, that would select nothing. */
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

/** Warnings about the pools that the run leaves out, and about an updater's node selector that no pool uses. */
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

/**
 * Warnings about flags that set something for a pool outside `--pool`. The run neither applies nor records such a
 * setting. `paths` are the dotted paths that the flags set.
 */
export function unappliedSettings(paths: readonly string[], pools: readonly string[]): string[] {
  const others = uniq(paths.flatMap((path) => poolOfSetting(path) ?? [])).filter(
    (pool) => !pools.includes(pool),
  );
  return others.map(
    (pool) =>
      `What you set for the pool ${pool} has no effect, since this run leaves that pool out. To apply it, add ${command`--pool ${pool}`}.`,
  );
}

/** Finds each pool that lies wholly within another pool. The selectors alone show this, so it needs no nodes. */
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
