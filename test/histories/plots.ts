// Some rules come into play only after several steps in a certain order, which chance alone would rarely draw.
import type { Dice } from './dice.js';
import {
  changeScheduler,
  chooseManyExtras,
  chooseNamespace,
  type Config,
  dropExtras,
  type Edit,
  raiseVerbosity,
  renameScheduler,
  swapUpdaters,
  toggleLabel,
  toggleRouting,
  turnCacheOn,
} from './edits.js';
import {
  ATOMIC,
  canary,
  CANARY,
  deletingData,
  deployAfter,
  deployFailing,
  giveDataAnOwner,
  maybeStopped,
  type Move,
  orphaning,
  removal,
  reuse,
  rollback,
  WAIT,
} from './moves.js';
import type { Settings } from './steps.js';

/** A plot may edit the config of the first deploy. It returns the moves that follow, and ends with a command. */
type Plot = (dice: Dice, config: Config) => Move[];

const nothing: Edit = () => undefined;
const redeploy = deployAfter(nothing);
const plainRollback: Move = () => ({ verb: 'rollback' });
const removalOf =
  (...components: string[]): Move =>
  () => ({ verb: 'remove', components });
const maybe = (dice: Dice, chance: number, ...moves: Move[]) => (dice.percent(chance) ? moves : []);

const routing: Plot = (dice, config) => {
  const turnOn: Move = (...args) => {
    config.routing = { enabled: true };
    const named = deployAfter(nothing, dice.pick(['routing'], ['scheduler']));
    return dice.pick(redeploy, named, deployFailing('scheduler', {}))(...args);
  };
  const next = () =>
    dice.pick<Move>(
      deployAfter(renameScheduler, dice.pick(undefined, ['scheduler'])),
      deployAfter(toggleRouting, dice.pick(undefined, ['scheduler'])),
      deployAfter(toggleRouting),
      deployFailing('scheduler'),
      removalOf(dice.pick('scheduler', 'routing')),
      rollback,
    );
  if (dice.percent(50)) return [...maybe(dice, 50, removalOf('scheduler')), turnOn, next()];
  toggleRouting(dice, config);
  return [next(), next()];
};

const canaries: Plot = (dice) => {
  const bareReuse: Move = () => ({ verb: 'deploy', reuseConfig: true });
  return [
    canary,
    dice.pick<Move>(orphaning, orphaning, bareReuse, bareReuse, reuse, redeploy, canary, rollback),
  ];
};

const handover: Plot = (dice) => {
  const claim: Move = () => ({
    accident: 'Helm claims',
    components: dice.pick(['rte', 'nfd'], ['scheduler', 'routing'], ['rte', 'nfd', 'scheduler', 'routing']),
  });
  const giveUp: Move = (...args) => maybeStopped(dice, orphaning(...args));
  const takeBack: Move = (_dice, config) => {
    config.deploy = { ...config.deploy, adopt: true };
    return maybeStopped(dice, deployAfter(dice.pick(nothing, raiseVerbosity))(dice, config));
  };
  return [
    ...dice.pick([giveUp], [giveUp, claim], [claim], [claim, giveUp]),
    ...maybe(dice, 50, dice.pick<Move>(removal, removal, reuse, rollback)),
    takeBack,
  ];
};

const owners: Plot = (dice, config) => {
  chooseManyExtras(dice, config);
  const takeOwnerAway = dice.pick<Move>(
    removal,
    removalOf('topology-updater', 'scheduler'),
    deployAfter(dice.pick(dropExtras, swapUpdaters, chooseNamespace)),
  );
  return [giveDataAnOwner, ...maybe(dice, 40, giveDataAnOwner), takeOwnerAway];
};

const placeholders: Plot = (dice, config) => {
  chooseManyExtras(dice, config);
  const force = deployAfter(() => (config.deploy = { ...config.deploy, forceConflicts: true }));
  const choice = dice.below(10_000);
  const overwrite: Move = () => ({ accident: 'overwrite a key', choice });
  return [
    () => ({ accident: 'fill a placeholder', choice }),
    dice.pick(force, force, redeploy),
    ...maybe(dice, 40, overwrite, force, (...args) => deletingData(force(...args))),
  ];
};

const theirUpdater: Plot = (dice) => {
  const stalled = dice.percent(35);
  const flags = stalled ? { wait: { maxUnready: '1' } } : {};
  // Without --max-unready, every later deploy of a scheduler that caches would fail on the node that is down.
  const cache: Move = (_dice, config) =>
    deployAfter(turnCacheOn, ['scheduler'], flags)(dice, stalled ? structuredClone(config) : config);
  return [
    ...maybe(dice, 30, removalOf('topology-updater')),
    () => ({ accident: 'install their updater', stalled }),
    stalled || dice.percent(50) ? cache : deployAfter(swapUpdaters),
    removal,
  ];
};

const admission: Plot = (dice, config) => {
  const isLabelled = dice.percent(35);
  if (isLabelled) toggleLabel(dice, config);
  const edit = isLabelled ? toggleLabel : dice.pick(raiseVerbosity, swapUpdaters, chooseNamespace);
  const flags = dice.pick<Settings>(
    {},
    ATOMIC,
    edit === swapUpdaters || edit === chooseNamespace ? {} : CANARY,
  );
  return [
    () => ({ accident: 'require a label' }),
    deployAfter(edit, undefined, flags),
    deployAfter(toggleLabel),
    ...maybe(dice, 40, rollback),
  ];
};

/** A later revision carries the failed part along, and a rollback then goes to that revision. */
const failedPart: Plot = (dice) => {
  const of = dice.pick<'updater' | 'scheduler'>('updater', 'updater', 'scheduler');
  const [updater, scheduler] = [
    deployAfter(raiseVerbosity, ['topology-updater']),
    deployAfter(changeScheduler, ['scheduler']),
  ];
  const [other, mend] = of === 'updater' ? [scheduler, updater] : [updater, scheduler];
  return [
    deployFailing(of, dice.percent(85) ? WAIT : {}),
    ...maybe(dice, 25, () => ({ verb: 'deploy', reuseConfig: true })),
    other,
    mend,
    dice.pick(plainRollback, plainRollback, () => ({ verb: 'rollback', revision: dice.pick(3, 4) })),
  ];
};

/** The run that is undone has made claims. */
const undoneClaims: Plot = (dice, config) => {
  dropExtras(dice, config);
  const failWithExtras: Move = () => {
    chooseManyExtras(dice, config);
    return deployFailing('updater', dice.pick<Settings>(ATOMIC, CANARY))(dice, config);
  };
  return [failWithExtras];
};

export const PLOTS = {
  routing,
  canaries,
  handover,
  owners,
  placeholders,
  theirUpdater,
  admission,
  failedPart,
  undoneClaims,
};
