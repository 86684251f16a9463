// Each move draws one step of a history.
import { toMerged } from 'es-toolkit';
import type { Dice } from './dice.js';
import {
  chooseExtrasAndPatches,
  chooseVerbosity,
  type Config,
  type Edit,
  EDITS,
  patchFor,
  raiseVerbosity,
  updatersIn,
  withFailingImage,
} from './edits.js';
import type { Accident, Command, Settings, Step } from './steps.js';

/** Each node's value of the label `pool`. One name ends in the other on purpose. */
export const NODES = { 'node-a': 'gpu', 'node-b': 'big-gpu', 'node-c': null };

export type Move<T extends Step = Step> = (dice: Dice, config: Config) => T;
type Scope = Pick<Command, 'components' | 'pools'>;

export const WAIT = { wait: { enabled: true } };
export const ATOMIC = { deploy: { atomic: true } };
export const CANARY = { deploy: { canary: '1' } };

export function withFlags(command: Command, flags: Settings): Command {
  return { ...command, flags: toMerged(command.flags ?? {}, flags) };
}

function componentsIn(dice: Dice, config: Config): string[] | undefined {
  return dice.pick(
    undefined,
    undefined,
    ['topology-updater'],
    [dice.pick(...updatersIn(config))],
    ['scheduler'],
  );
}

function scopeIn(dice: Dice, config: Config): Scope {
  if (config.pools && dice.percent(40)) return { pools: [dice.pick(...Object.keys(config.pools))] };
  return { components: componentsIn(dice, config) };
}

/** A deploy that gives the whole config. */
export function deployOf(dice: Dice, { deploy, ...config }: Config, scope: Scope = {}): Command {
  const settings = JSON.parse(JSON.stringify(config)) as Settings;
  const flags = { deploy: { replaceUpdater: !scope.pools && dice.percent(85), allowEmpty: true, ...deploy } };
  const common = {
    verb: 'deploy',
    ...scope,
    ...(deploy?.adopt && { takeOwnership: dice.percent(80) }),
  } as const;
  return dice.percent(75)
    ? { ...common, file: settings, flags }
    : { ...common, flags: { ...settings, ...flags }, resetConfig: dice.percent(85) };
}

export function deployAfter(edit: Edit, components?: string[], flags: Settings = {}): Move<Command> {
  return (dice, config) => {
    edit(dice, config);
    return withFlags(deployOf(dice, config, { components }), flags);
  };
}

function editAndDeploy(dice: Dice, config: Config): Command {
  const narrow = config.pools && dice.percent(30) ? dice.pick(...Object.keys(config.pools)) : undefined;
  // Most other edits concern more than one pool, and so would only be refused.
  const edits = narrow && dice.percent(80) ? [chooseVerbosity, chooseExtrasAndPatches] : EDITS;
  dice.pick<Edit>(...edits)(dice, config);
  const components = dice.percent(15) ? undefined : componentsIn(dice, config);
  return deployOf(dice, config, narrow ? { pools: [narrow] } : { components });
}

/** The operator takes the failing image out of the config again. */
export function deployFailing(of: 'updater' | 'scheduler', flags?: Settings): Move<Command> {
  return (dice, config) => {
    const components = dice.pick(undefined, [of === 'updater' ? 'topology-updater' : of]);
    const command = deployOf(dice, withFailingImage(dice, config, of), { components });
    return withFlags(command, flags ?? dice.pick<Settings>(WAIT, WAIT, ATOMIC, ATOMIC, {}));
  };
}

/** Most canaries are killed, once they have changed a DaemonSet or deleted a pod. */
export function canary(dice: Dice, config: Config): Command {
  const components = dice.pick(undefined, ['topology-updater']);
  const move = dice.percent(65)
    ? deployFailing('updater', CANARY)
    : deployAfter(raiseVerbosity, components, CANARY);
  const stop = { signal: 'SIGKILL', afterWrites: 1, to: dice.pick('daemonsets', 'pods') } as const;
  return { ...move(dice, config), ...(dice.percent(80) && { stop }) };
}

export function reuse(dice: Dice, config: Config): Command {
  const scope = scopeIn(dice, config);
  const [pool] = scope.pools ?? [];
  const verbose = 2 + dice.below(5);
  const component = dice.pick(...updatersIn(config));
  const change = dice.pick<Partial<Command>>(
    {},
    { flags: pool ? { pools: { [pool]: { verbose } } } : { updater: { verbose } } },
    { file: { [component]: { patches: [patchFor(dice, component)] } } },
  );
  return { verb: 'deploy', ...scope, reuseConfig: true, ...change };
}

/** A deploy by someone who forgot the config. */
function forgetful(dice: Dice): Command {
  const components = dice.pick(undefined, ['rte'], ['scheduler']);
  return { verb: 'deploy', components, resetConfig: dice.percent(40) };
}

export function removal(dice: Dice, config: Config): Command {
  const scope = scopeIn(dice, config);
  // Removing everything takes the CRD, and the API server holds back a new CRD for seconds.
  if (!scope.components && !scope.pools && dice.percent(80))
    return { verb: 'remove', components: ['topology-updater', 'scheduler'] };
  const typed = scope.components?.includes('topology-updater') && dice.percent(40);
  return {
    verb: 'remove',
    ...scope,
    ...(typed && { flags: { updater: { type: dice.pick('RTE', 'NFD') } } }),
  };
}

/** After this, the operator's deploys adopt. */
export function orphaning(dice: Dice, config: Config): Command {
  config.deploy = { ...config.deploy, adopt: true };
  return { verb: 'remove', components: componentsIn(dice, config), orphan: true };
}

export function rollback(dice: Dice): Command {
  return { verb: 'rollback', revision: dice.pick(undefined, undefined, 2, 3) };
}

/** A finalizer holds a deleted volume. A run that did not wait for it would leave work for its rerun. */
export function deletingData(command: Command): Command {
  return withFlags({ ...command, deleteData: true }, WAIT);
}

/** Sometimes has the run killed, or interrupted under --atomic. */
export function maybeStopped(dice: Dice, command: Command): Command {
  if (command.stop || !dice.percent(20)) return command;
  const afterWrites = 1 + dice.below(dice.pick(4, 8, 16));
  if (command.verb === 'remove' || dice.percent(60))
    return { ...command, stop: { signal: 'SIGKILL', afterWrites } };
  return { ...withFlags(command, ATOMIC), stop: { signal: 'SIGINT', afterWrites } };
}

export function anyCommand(dice: Dice, config: Config): Command {
  const move = dice.pick<Move<Command>>(
    ...[editAndDeploy, editAndDeploy, reuse, removal].flatMap((each) => [each, each]),
    rollback,
    dice.pick(rollback, forgetful),
    dice.pick(canary, orphaning, deployFailing('updater'), deployFailing('scheduler')),
  );
  const plain = move(dice, config);
  return maybeStopped(dice, !plain.orphan && dice.percent(15) ? deletingData(plain) : plain);
}

export function giveDataAnOwner(dice: Dice): Accident {
  const data = dice.pick<'their Secret' | 'their claim' | 'an extra'>(
    'their Secret',
    'their claim',
    'an extra',
    'an extra',
  );
  return { accident: 'give data an owner', data, choice: dice.below(10_000) };
}

export function anyAccident(dice: Dice): Accident {
  const choice = dice.below(10_000);
  return dice.pick<Accident>(
    ...(['workload', 'workload', 'object', 'object', 'record', 'record', 'record'] as const).map(
      (target): Accident => ({ accident: 'delete', target, choice }),
    ),
    { accident: 'add a key', choice },
    { accident: 'fill a placeholder', choice },
    { accident: 'add a neighbour', choice },
    giveDataAnOwner(dice),
    { accident: 'relabel', node: dice.pick(...Object.keys(NODES)), pool: dice.pick('gpu', 'big-gpu') },
    { accident: 'relabel', node: dice.pick('node-a', 'node-b'), pool: null },
    { accident: 'join', node: 'node-d', pool: dice.pick('gpu', 'big-gpu', null) },
    { accident: 'leave', node: dice.pick('node-a', 'node-b') },
    { accident: 'install their updater', stalled: false },
  );
}
