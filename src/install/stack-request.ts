import { memoize, noop, pick } from 'es-toolkit';
import { command } from '../base/command.js';
import { canonical, isList } from '../base/data.js';
import { refuseIfAny, usageError } from '../base/errors.js';
import { fault } from '../base/finding.js';
import { readManifests } from '../base/input/manifests.js';
import type { Api } from '../kube/client/api.js';
import { type Link, requestOf, type StackRequest } from '../stack/command/request.js';
import { readOrThrow } from '../stack/command/session.js';
import { ownImage } from '../stack/components/own-image.js';
import { imageOf } from '../stack/components/parts/images.js';
import { builtFrom } from '../stack/components/parts/scheduler-releases.js';
import { type Component, COMPONENTS, isUpdaterName, UPDATERS } from '../stack/components/registry.js';
import { scheduler } from '../stack/components/scheduler.js';
import { type Config, DEFAULT_CONFIG } from '../stack/config/config.js';
import { checkConsistency } from '../stack/config/consistency.js';
import { readExtras } from '../stack/config/extras.js';
import { type Layers, layersOf, mergeLayers, pathsIn } from '../stack/config/load.js';
import type { Flat } from '../stack/config/paths.js';
import { checkPools, poolWarnings, unappliedSettings } from '../stack/config/pool-checks.js';
import { hasPools, poolsOf, updaterOf } from '../stack/config/pools.js';
import { type Spec, splitConfig } from '../stack/config/spec.js';
import { lastOfEach } from '../stack/customise/extras.js';
import { detectPlatform, type Platform } from '../stack/platform/detect.js';
import { isScheduler } from '../stack/schedulers/cache.js';
import {
  configuredUpdaters,
  enabledComponents,
  expandAll,
  isAll,
  selectComponents,
  withDependencies,
} from '../stack/selection.js';
import { readInstalledConfig } from './pipeline/observe/basis.js';
import { noHistory } from './revisions/format.js';
import type { Current } from './revisions/installed.js';
import { declaredBy } from './revisions/parts.js';

export interface StackChoice {
  readonly words: readonly string[];
  /** Start from the installed config, not from the defaults. */
  readonly reuseConfig?: boolean;
  /** Lift `protect` for this run. */
  readonly resetConfig?: boolean;
  /** The installed config is to be printed, so its Secrets' values stay masked. */
  readonly masksSecrets?: boolean;
  /** The objects are built with no cluster to ask, so --reuse-config must bring the installed versions along. */
  readonly keepsVersions?: boolean;
  /** Only these pools. */
  readonly pools?: readonly string[];
  /** The run only checks, so without pools in the config they are the installed ones. */
  readonly checksOnly?: boolean;
}

/** What --reuse-config starts from. */
type Basis = Required<Current> & { readonly platform?: Platform };

/** With `pools`, `all` means their updaters alone. */
function namedIn({ words, pools }: StackChoice, spec: Spec): Component[] {
  const updaters = configuredUpdaters(spec);
  const meant =
    pools && isAll(words)
      ? [...words.filter((word) => !isAll([word])), 'topology-updater']
      : expandAll(words, spec);
  const serves = ({ name, updater }: Component) =>
    !updater || !hasPools(spec) || poolsOf(spec, name).some((pool) => pools?.includes(pool) ?? true);
  return selectComponents(meant, {
    all: [...updaters, ...enabledComponents(spec)],
    'topology-updater': updaters,
  }).filter(serves);
}

function isAboutEveryUpdater({ words, pools }: StackChoice): boolean {
  return !pools && (isAll(words) || words.some((word) => word.toLowerCase() === 'topology-updater'));
}

/** A pool that the run leaves out is neither applied nor recorded, so a change to it would be lost. */
function refuseChangesOutside(
  choice: StackChoice,
  named: readonly Component[],
  installed: Config,
  now: Config,
): void {
  const { pools } = choice;
  const specs = [installed, now].map((config) => splitConfig(config).spec);
  const isInRun = (pool: string) =>
    pools?.includes(pool) ??
    (isAboutEveryUpdater(choice) ||
      (named.some(({ updater }) => updater) &&
        specs.every((spec) => !(pool in spec.pools) || updaterOf(spec, pool) === 'none')) ||
      named.some(({ name }) => specs.some((spec) => poolsOf(spec, name).includes(pool))));
  const outside = Object.keys({ ...installed.pools, ...now.pools }).find(
    (pool) => !isInRun(pool) && canonical(installed.pools?.[pool]) !== canonical(now.pools?.[pool]),
  );
  if (outside !== undefined)
    throw usageError(
      `This run changes the pool ${outside}, but leaves that pool out.`,
      pools
        ? `Add ${command`--pool ${outside}`}, or leave --pool out.`
        : 'Name its updater too, or no component.',
    );
}

/** A run that asks for a type of updater must not succeed while no pool gets that type. */
function refuseIdleType(config: Config): void {
  const { spec } = splitConfig(config);
  const type = spec.updater.type.toLowerCase();
  const served = Object.keys(spec.pools).filter((pool) => updaterOf(spec, pool) !== 'none');
  if (served.length === 0 || poolsOf(spec, type).length > 0) return;
  throw usageError(
    `Each installed pool names its own updater, so none would get ${type}.`,
    `To have the pools follow updater.type, add ${served.map((pool) => command`--set pools.${pool}.updater=null`).join(' ')}.`,
  );
}

/** --node-selector and --toleration are stored with the installed updater. The updater that replaces it gets the same nodes. */
function nodesOfReplaced({ parts }: Current, named: readonly Component[], config: Config): Flat {
  const old = UPDATERS.find(({ name }) => parts.has(name) && !named.some((each) => each.name === name));
  const heir = named.find(({ updater }) => updater);
  if (!old || !heir || !(config.deploy.replaceUpdater || config.pools)) return {};
  const [stored = {}, own] = [parts.get(old.name)?.settings, parts.get(heir.name)?.settings];
  // An updater that is installed already replaces the other only once it takes the other's last pool.
  if (own && (!config.pools || poolsOf(splitConfig(config).spec, old.name).length > 0)) return {};
  const keys = ['nodeSelector', 'tolerations'].filter(
    (key) => `${old.name}.${key}` in stored && !own?.[`${heir.name}.${key}`],
  );
  return Object.fromEntries(keys.map((key) => [`${heir.name}.${key}`, stored[`${old.name}.${key}`]]));
}

/** The layers over the installed config. */
function overInstalled(layers: Layers, choice: StackChoice, current: Required<Current>): Config {
  const given = pathsIn(layers);
  // The stored list of components names routing because routing is installed. It must not outvote a run that turns it off.
  const yielding = ({ components, ...others }: Flat): Flat => {
    const isKept = (name: unknown) => name !== 'routing' || !given.includes('routing.enabled');
    return isList(components) ? { ...others, components: components.filter(isKept) } : others;
  };
  const whole = yielding(declaredBy(current.parts).settings);
  const merged = mergeLayers(layers, whole);
  const named = namedIn(choice, splitConfig(merged).spec);
  const names: string[] = named.map(({ name }) => name);
  // The pools of one updater decide which nodes another gets, and whether it stays at all.
  const matters = (name: string) =>
    names.includes(name) || (isUpdaterName(name) && names.some(isUpdaterName));
  const unknown = current.unrecorded.filter((name) => matters(name) || isAll(choice.words));
  if (unknown.length > 0) throw noHistory(unknown.join(' and '));
  refuseChangesOutside(choice, named, mergeLayers(layersOf(), whole), merged);
  if (given.includes('updater.type')) refuseIdleType(merged);
  const { settings, disagreements } = declaredBy(current.parts, names);
  const open = [...disagreements].filter(([path]) => !given.includes(path));
  refuseIfAny(
    open.map(([path, message]) =>
      fault('ConfigsDisagree', message, `Name one component at a time, or choose with --set ${path}=VALUE.`),
    ),
  );
  return mergeLayers(layers, yielding({ ...nodesOfReplaced(current, named, merged), ...settings }));
}

/** A file's section for a component that the run leaves out is most likely meant to be deployed. */
function leftOut(
  { files }: Layers,
  config: Config,
  words: readonly string[],
  run: readonly Component[],
): string[] {
  const changed = ({ name }: Component) =>
    files.some((file) => file[name]) && canonical(config[name]) !== canonical(DEFAULT_CONFIG[name]);
  const expected = ({ updater }: Component) =>
    updater && hasPools({ pools: config.pools ?? {} })
      ? false
      : isAll(words) || (updater && run.some((each) => each.updater));
  return COMPONENTS.filter((each) => !run.includes(each) && expected(each) && changed(each)).map(
    ({ name, updater }) =>
      `The config has settings for ${name}, which this run leaves out. Name it, or add it to "components"${updater ? ', or set updater.type' : ''}.`,
  );
}

/** The installed config, if the run starts from it. The cluster to ask is in the layers alone. */
async function readBasis(layers: Layers, choice: StackChoice, controls: Link): Promise<Basis | undefined> {
  const { reuseConfig, resetConfig, masksSecrets, keepsVersions } = choice;
  if (reuseConfig && resetConfig)
    throw usageError('--reuse-config and --reset-config contradict each other.', 'Keep one.');
  if (!reuseConfig) return undefined;
  const config = mergeLayers(layers, {});
  return readOrThrow(requestOf(config, controls), async ({ api }) => {
    const installed = await readInstalledConfig(api, !masksSecrets);
    const isPinned = config.cluster.platform ?? declaredBy(installed.parts).settings['cluster.platform'];
    return { ...installed, platform: keepsVersions && !isPinned ? await detectPlatform(api) : undefined };
  });
}

/** The config with the cluster's platform, and with the installed scheduler's release where that platform has another. */
function withInstalledVersions(config: Config, { parts, platform }: Basis): Config {
  if (!platform) return config;
  const installed = parts
    .get('scheduler')
    ?.objects.map(({ object }) => object)
    .find(isScheduler);
  const minor = installed && builtFrom(ownImage(installed, 'scheduler'));
  const kept =
    minor && minor !== platform.minor && !config.scheduler.image
      ? imageOf(scheduler.image, undefined, config.images, minor, noop)
      : undefined;
  return {
    ...config,
    cluster: { ...config.cluster, platform: `${platform.kind}:${platform.version}` },
    scheduler: { ...config.scheduler, image: config.scheduler.image ?? kept },
  };
}

function selectionOf(
  layers: Layers,
  given: StackChoice,
  controls: Link,
  installed: Basis | undefined,
): { config: Config; request: StackRequest } {
  const { words, resetConfig: resets } = given;
  const config = installed
    ? withInstalledVersions(overInstalled(layers, given, installed), installed)
    : mergeLayers(layers);
  const basedOn = installed && [installed.revision];
  const request = requestOf(checkConsistency(config), controls);
  const pools = given.checksOnly && !hasPools(request.spec) ? undefined : given.pools;
  const choice = { ...given, pools };
  const named = namedIn(choice, request.spec);
  checkPools(choice, request.spec, named);
  const provenance = { fromFile: layers.fromFile, paths: pathsIn(layers), resets, basedOn };
  const run = withDependencies(named, request.spec, true);
  const ofScope = pools
    ? unappliedSettings(
        layers.overrides.map(({ path }) => path),
        pools,
      )
    : [...leftOut(layers, config, words, run), ...poolWarnings(request.spec, words, run)];
  const warnings = [...(layers.warnings ?? []), ...ofScope];
  const everyUpdater = isAboutEveryUpdater(choice);
  return { config, request: { ...request, named, pools, everyUpdater, provenance, warnings } };
}

/** All but the extras. */
export async function readSelection(
  layers: Layers,
  choice: StackChoice,
  controls: Link,
): Promise<{ config: Config; request: StackRequest }> {
  return selectionOf(layers, choice, controls, await readBasis(layers, choice, controls));
}

/** Also reads the extras of every component that the run may come to include. */
export async function readStackRequest(
  layers: Layers,
  choice: StackChoice,
  controls: Link,
): Promise<StackRequest> {
  // Standard input can be read only once.
  const repeats: string[] = [];
  const readOnce = memoize((path: string) => readManifests(path, (message) => repeats.push(message)));
  const requestOver = async (installed: Basis | undefined) => {
    const { config, request } = selectionOf(layers, choice, controls, installed);
    const components = withDependencies(request.named, request.spec, true);
    const spec = { ...request.spec, extras: await readExtras(config, components, readOnce) };
    const warnings = [...(request.warnings ?? []), ...repeats];
    return {
      ...request,
      warnings,
      spec: installed ? { ...spec, extras: lastOfEach(spec, components) } : spec,
    };
  };
  const renew = async (api: Api) =>
    pick(await requestOver(await readInstalledConfig(api, true)), ['spec', 'named', 'provenance']);
  const request = await requestOver(await readBasis(layers, choice, controls));
  return choice.reuseConfig ? { ...request, renew } : request;
}
