import fc from 'fast-check';
import type { Accident, Command, Settings, Step } from './steps.js';

/** Each node's value of the label `pool`. One name ends in the other on purpose. */
export const NODES = { 'node-a': 'gpu', 'node-b': 'big-gpu', 'node-c': null };
const STEPS = 6;

class Dice {
  private readonly rolls: number[];

  constructor(seed: number) {
    this.rolls = fc.sample(fc.noBias(fc.nat(9999)), { seed, numRuns: 1000 });
  }

  below(limit: number): number {
    const roll = this.rolls.pop();
    if (roll === undefined) throw new Error('The history took more rolls than were drawn.');
    return roll % limit;
  }

  percent(chance: number): boolean {
    return this.below(100) < chance;
  }

  pick<T>(...choices: T[]): T {
    return choices[this.below(choices.length)] as T;
  }
}

interface Section {
  namespace?: string;
  nodeSelector?: object;
  extra?: object[];
  patches?: object[];
}

/** The config that the imagined operator keeps and edits. */
type Config = Record<'rte' | 'nfd' | 'scheduler', Section> & {
  updater: { type: 'RTE' | 'NFD'; syncPeriod: string; maxUnavailable: string; verbose?: number };
  pools?: Record<string, { updater: 'RTE' | 'NFD'; nodeSelector?: object; verbose?: number }>;
  history?: { keep: number };
};

const extra = (kind: string, name: string, content: object) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name },
  ...content,
});
const VOLUME = extra('PersistentVolumeClaim', 'data', {
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
});
const DROP_KEY = { target: { kind: 'Secret', name: 'token' }, json: [{ op: 'remove', path: '/data/spare' }] };

function updatersIn({ pools, updater }: Config): ('rte' | 'nfd')[] {
  const types = pools ? Object.values(pools).map((pool) => pool.updater) : [updater.type];
  return [...new Set(types.map((type) => (type === 'RTE' ? 'rte' : 'nfd')))];
}

function patchFor(dice: Dice, component: string): object {
  const annotations = { 'example.com/patched': dice.pick('a', 'b') };
  return {
    target: { kind: component === 'scheduler' ? 'Deployment' : 'DaemonSet' },
    merge: { metadata: { annotations } },
  };
}

function choosePools(dice: Dice, config: Config): void {
  const updater = () => dice.pick<'RTE' | 'NFD'>('RTE', 'RTE', 'NFD');
  config.pools = {
    [dice.pick('gpu', 'gpu', 'fast')]: { updater: updater(), nodeSelector: { pool: 'gpu' } },
    ...(dice.percent(75) && { 'big-gpu': { updater: updater(), nodeSelector: { pool: 'big-gpu' } } }),
    ...(dice.percent(50) && { rest: { updater: updater() } }),
  };
  delete config.rte.nodeSelector;
  delete config.nfd.nodeSelector;
}

function chooseNodes(dice: Dice, config: Config): void {
  delete config.pools;
  config.updater.type = dice.pick<'RTE' | 'NFD'>('RTE', 'RTE', 'NFD');
  for (const name of updatersIn(config))
    config[name].nodeSelector = dice.pick(undefined, undefined, { pool: 'gpu' }, { pool: 'big-gpu' });
}

/** The extras name no namespace, so two components can have one of the same name. */
function chooseExtrasAndPatches(dice: Dice, config: Config): void {
  for (const name of [...updatersIn(config), 'scheduler' as const]) {
    const secret = extra('Secret', 'token', {
      data: { token: btoa(dice.pick('one', 'two')), spare: btoa('spare') },
    });
    const extras = [extra('ConfigMap', 'notes', { data: { of: name } }), secret, VOLUME].filter(() =>
      dice.percent(40),
    );
    config[name].extra = extras;
    config[name].patches = [
      ...(dice.percent(30) ? [patchFor(dice, name)] : []),
      ...(extras.includes(secret) && dice.percent(15) ? [DROP_KEY] : []),
    ];
  }
}

function chooseNamespace(dice: Dice, config: Config): void {
  const name = dice.pick(...updatersIn(config), 'scheduler' as const);
  config[name].namespace = config[name].namespace ? undefined : `other-${name}`;
}

function chooseVerbosity(dice: Dice, config: Config): void {
  const pool = config.pools && dice.pick(undefined, ...Object.values(config.pools));
  (pool ?? config.updater).verbose = 2 + dice.below(5);
}

function chooseKeep(dice: Dice, config: Config): void {
  config.history = { keep: dice.pick(2, 3, 20) };
}

const EDITS = [
  choosePools,
  choosePools,
  choosePools,
  chooseNodes,
  chooseNodes,
  chooseExtrasAndPatches,
  chooseExtrasAndPatches,
  chooseNamespace,
  chooseVerbosity,
  chooseKeep,
];

function scopeIn(dice: Dice, config: Config): Pick<Command, 'components' | 'pools'> {
  if (config.pools && dice.percent(40)) return { pools: [dice.pick(...Object.keys(config.pools))] };
  return {
    components: dice.pick([], [], ['topology-updater'], [dice.pick(...updatersIn(config))], ['scheduler']),
  };
}

/** A deploy that gives the whole config, after an edit to it. */
function deployOf(dice: Dice, config: Config, scope: Pick<Command, 'components' | 'pools'>): Command {
  const settings = JSON.parse(JSON.stringify(config)) as Settings;
  const flags = { deploy: { replaceUpdater: !scope.pools && dice.percent(85), allowEmpty: true } };
  return dice.percent(75)
    ? { verb: 'deploy', ...scope, file: settings, flags }
    : { verb: 'deploy', ...scope, flags: { ...settings, ...flags }, resetConfig: dice.percent(75) };
}

function editAndDeploy(dice: Dice, config: Config): Command {
  const narrow = config.pools && dice.percent(30) ? dice.pick(...Object.keys(config.pools)) : undefined;
  // Most other edits concern more than one pool, and so would only be refused.
  const edits = narrow && dice.percent(80) ? [chooseVerbosity, chooseExtrasAndPatches] : EDITS;
  dice.pick(...edits)(dice, config);
  const components = dice.pick(
    [],
    [],
    [],
    ['topology-updater'],
    [dice.pick(...updatersIn(config))],
    ['scheduler'],
  );
  return deployOf(dice, config, narrow ? { pools: [narrow] } : { components });
}

function reuse(dice: Dice, config: Config): Command {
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
  return { verb: 'deploy', components: dice.pick([], ['rte'], ['scheduler']), resetConfig: dice.percent(40) };
}

function removal(dice: Dice, config: Config): Command {
  const scope = scopeIn(dice, config);
  // Removing everything takes the CRD, and the API server holds back a new CRD for seconds.
  if (scope.components?.length === 0 && dice.percent(80))
    return { verb: 'remove', components: ['topology-updater', 'scheduler'] };
  const typed = scope.components?.includes('topology-updater') && dice.percent(40);
  return {
    verb: 'remove',
    ...scope,
    ...(typed && { flags: { updater: { type: dice.pick('RTE', 'NFD') } } }),
  };
}

function rollback(dice: Dice): Command {
  return { verb: 'rollback', revision: dice.pick(undefined, undefined, 2, 3) };
}

/** A finalizer holds a deleted volume. A run that did not wait for it would leave work for its rerun. */
function deletingData(command: Command): Command {
  return { ...command, deleteData: true, flags: { ...command.flags, wait: { enabled: true } } };
}

function command(dice: Dice, config: Config): Command {
  const make = dice.pick(
    ...[editAndDeploy, editAndDeploy, reuse, removal].flatMap((each) => [each, each]),
    rollback,
    dice.pick(rollback, forgetful),
  );
  const plain = make(dice, config);
  const made = dice.percent(15) ? deletingData(plain) : plain;
  if (!dice.percent(20)) return made;
  const afterWrites = 1 + dice.below(dice.pick(4, 8, 16));
  if (made.verb === 'remove' || dice.percent(60))
    return { ...made, stop: { signal: 'SIGKILL', afterWrites } };
  const flags = { ...made.flags, deploy: { ...(made.flags?.deploy as Settings | undefined), atomic: true } };
  return { ...made, flags, stop: { signal: 'SIGINT', afterWrites } };
}

function accident(dice: Dice): Accident {
  const choice = dice.below(10_000);
  return dice.pick<Accident>(
    ...(['workload', 'workload', 'object', 'object', 'record', 'record', 'record'] as const).map(
      (target): Accident => ({ accident: 'delete', target, choice }),
    ),
    { accident: 'add a key', choice },
    { accident: 'add a neighbour', choice },
    { accident: 'relabel', node: dice.pick(...Object.keys(NODES)), pool: dice.pick('gpu', 'big-gpu') },
    { accident: 'relabel', node: dice.pick('node-a', 'node-b'), pool: null },
  );
}

/** A first deploy, and then commands with accidents between them. A seed always gives the same steps. */
export function generate(seed: number): Step[] {
  const dice = new Dice(seed);
  const config: Config = {
    updater: { type: 'RTE', syncPeriod: '1s', maxUnavailable: '100%' },
    rte: {},
    nfd: {},
    scheduler: {},
  };
  dice.pick(choosePools, choosePools, chooseNodes)(dice, config);
  if (dice.percent(70)) chooseExtrasAndPatches(dice, config);
  const steps: Step[] = [deployOf(dice, config, { components: dice.pick([], [], ['topology-updater']) })];
  while (steps.length < STEPS)
    steps.push(steps.length < STEPS - 1 && dice.percent(40) ? accident(dice) : command(dice, config));
  return steps;
}
