// The config that the imagined operator keeps, and the edits to it.
import type { Dice } from './dice.js';
import { FAILING_REGISTRY, REQUIRED_LABEL } from './state.js';

interface Section {
  namespace?: string;
  nodeSelector?: object;
  extra?: object[];
  patches?: object[];
  labels?: object;
  image?: string;
}

export type Config = Record<'rte' | 'nfd' | 'scheduler', Section> & {
  updater: { type: 'RTE' | 'NFD'; syncPeriod: string; maxUnavailable: string; verbose?: number };
  pools?: Record<string, { updater: 'RTE' | 'NFD'; nodeSelector?: object; verbose?: number }>;
  scheduler: { verbose?: number; profileName?: string; cache?: object };
  routing?: { enabled: boolean };
  history?: { keep: number };
  /** The consents that the operator has come to give with each deploy. */
  deploy?: { adopt?: boolean; forceConflicts?: boolean };
};

export type Edit = (dice: Dice, config: Config) => void;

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

export function updatersIn({ pools, updater }: Config): ('rte' | 'nfd')[] {
  const types = pools ? Object.values(pools).map((pool) => pool.updater) : [updater.type];
  return [...new Set(types.map((type) => (type === 'RTE' ? 'rte' : 'nfd')))];
}

export function patchFor(dice: Dice, component: string): object {
  const annotations = { 'example.com/patched': dice.pick('a', 'b') };
  return {
    target: { kind: component === 'scheduler' ? 'Deployment' : 'DaemonSet' },
    merge: { metadata: { annotations } },
  };
}

export function choosePools(dice: Dice, config: Config): void {
  const updater = () => dice.pick<'RTE' | 'NFD'>('RTE', 'RTE', 'NFD');
  config.pools = {
    [dice.pick('gpu', 'gpu', 'fast')]: { updater: updater(), nodeSelector: { pool: 'gpu' } },
    ...(dice.percent(75) && { 'big-gpu': { updater: updater(), nodeSelector: { pool: 'big-gpu' } } }),
    ...(dice.percent(50) && { rest: { updater: updater() } }),
  };
  delete config.rte.nodeSelector;
  delete config.nfd.nodeSelector;
}

export function chooseNodes(dice: Dice, config: Config): void {
  delete config.pools;
  config.updater.type = dice.pick<'RTE' | 'NFD'>('RTE', 'RTE', 'NFD');
  for (const name of updatersIn(config))
    config[name].nodeSelector = dice.pick(undefined, undefined, { pool: 'gpu' }, { pool: 'big-gpu' });
}

/** The extras name no namespace, so two components can have one of the same name. */
export function chooseExtrasAndPatches(dice: Dice, config: Config, chance = 40): void {
  for (const name of [...updatersIn(config), 'scheduler' as const]) {
    const secret = extra('Secret', 'token', {
      data: { token: btoa(dice.pick('one', 'two')), spare: btoa('spare'), placeholder: '' },
    });
    const extras = [
      extra('ConfigMap', 'notes', { data: { of: name, placeholder: '' } }),
      secret,
      VOLUME,
    ].filter(() => dice.percent(chance));
    config[name].extra = extras;
    config[name].patches = [
      ...(dice.percent(30) ? [patchFor(dice, name)] : []),
      ...(extras.includes(secret) && dice.percent(15) ? [DROP_KEY] : []),
    ];
  }
}

export function chooseNamespace(dice: Dice, config: Config): void {
  const name = dice.pick(...updatersIn(config), 'scheduler' as const);
  config[name].namespace = config[name].namespace ? undefined : `other-${name}`;
}

export function chooseVerbosity(dice: Dice, config: Config): void {
  const pool = config.pools && dice.pick(undefined, ...Object.values(config.pools));
  (pool ?? config.updater).verbose = 2 + dice.below(5);
}

function chooseKeep(dice: Dice, config: Config): void {
  config.history = { keep: dice.pick(2, 3, 20) };
}

export function chooseManyExtras(dice: Dice, config: Config): void {
  chooseExtrasAndPatches(dice, config, 75);
}

export function dropExtras(_dice: Dice, config: Config): void {
  for (const section of [config.rte, config.nfd, config.scheduler]) section.extra = section.patches = [];
}

/** Unlike `chooseVerbosity`, this always changes the pods of the updaters. */
export function raiseVerbosity(_dice: Dice, config: Config): void {
  config.updater.verbose = (config.updater.verbose ?? 6) + 1;
}

export function changeScheduler(_dice: Dice, { scheduler }: Config): void {
  scheduler.verbose = (scheduler.verbose ?? 4) + 1;
}

export function swapUpdaters(_dice: Dice, config: Config): void {
  const other = (type: string) => (type === 'RTE' ? 'NFD' : 'RTE');
  config.updater.type = other(config.updater.type);
  [config.rte.nodeSelector, config.nfd.nodeSelector] = [config.nfd.nodeSelector, config.rte.nodeSelector];
  for (const pool of Object.values(config.pools ?? {})) pool.updater = other(pool.updater);
}

/** Routing is turned off by saying so, or by leaving it out. */
export function toggleRouting(dice: Dice, config: Config): void {
  config.routing = config.routing?.enabled ? dice.pick({ enabled: false }, undefined) : { enabled: true };
}

export function renameScheduler(_dice: Dice, { scheduler }: Config): void {
  scheduler.profileName = scheduler.profileName ? undefined : 'numa';
}

export function turnCacheOn(_dice: Dice, { scheduler }: Config): void {
  scheduler.cache = { resyncPeriod: '5s' };
}

/** Gives all pods the label that the admission policy wants, or takes it from them. */
export function toggleLabel(_dice: Dice, config: Config): void {
  const labels = config.rte.labels ? undefined : { [REQUIRED_LABEL]: 'numa' };
  for (const section of [config.rte, config.nfd, config.scheduler]) section.labels = labels;
}

/** A copy of the config with an image that never starts. */
export function withFailingImage(dice: Dice, config: Config, of: 'updater' | 'scheduler'): Config {
  const copy = structuredClone(config);
  const image = `${FAILING_REGISTRY}/${of}:v0.${100 + dice.below(9000)}.0`;
  for (const name of of === 'updater' ? updatersIn(config) : [of]) copy[name].image = image;
  return copy;
}

export const EDITS: Edit[] = [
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
  toggleRouting,
];
