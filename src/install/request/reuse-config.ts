// With --reuse-config, the run's own settings are merged over the installed config, and not over the defaults.

import { noop } from 'es-toolkit';
import { command } from '../../base/command.js';
import { canonical, isList } from '../../base/data.js';
import { refuseIfAny, usageError } from '../../base/errors.js';
import { fault } from '../../base/finding.js';
import { ownImage } from '../../stack/components/own-image.js';
import { imageOf } from '../../stack/components/parts/images.js';
import { builtFrom } from '../../stack/components/parts/scheduler-releases.js';
import { type Component, isUpdaterName, UPDATERS } from '../../stack/components/registry.js';
import { scheduler } from '../../stack/components/scheduler.js';
import type { Config } from '../../stack/config/config.js';
import { type Layers, layersOf, mergeLayers } from '../../stack/config/load.js';
import type { FlatSettings } from '../../stack/config/paths.js';
import { poolsOf, updaterOf } from '../../stack/config/pools.js';
import { splitConfig } from '../../stack/config/spec.js';
import type { Platform } from '../../stack/platform/detect.js';
import { isScheduler } from '../../stack/schedulers/cache.js';
import { isAll } from '../../stack/selection.js';
import { noHistory } from '../revisions/format.js';
import type { CurrentConfig } from '../revisions/installed.js';
import { declaredBy } from '../revisions/parts.js';
import { isAboutEveryUpdater, namedIn, type NamedSelection } from './components.js';

export interface InstalledConfig extends Required<CurrentConfig> {
  /** The cluster's platform, for a run that builds its objects without asking the cluster again. */
  readonly platform?: Platform;
}

/**
 * Refuses a change to a pool that the run leaves out. The change would be lost, since it is neither applied nor
 * recorded.
 */
function refuseChangesOutside(
  choice: NamedSelection,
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

/** Refuses a run that sets `updater.type` although no pool would get that type. */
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

/**
 * Gives a new updater the node selector and tolerations of the updater that it replaces, so that it gets the same
 * nodes. --node-selector and --toleration are stored under the installed updater's name.
 */
function nodesOfReplaced(
  { parts }: CurrentConfig,
  named: readonly Component[],
  config: Config,
): FlatSettings {
  const old = UPDATERS.find(({ name }) => parts.has(name) && !named.some((each) => each.name === name));
  const successor = named.find(({ updater }) => updater);
  if (!old || !successor || !(config.deploy.replaceUpdater || config.pools)) return {};
  const [stored = {}, own] = [parts.get(old.name)?.settings, parts.get(successor.name)?.settings];
  // If both updaters are installed, the named updater replaces the other only when it takes the other's last pool.
  if (own && (!config.pools || poolsOf(splitConfig(config).spec, old.name).length > 0)) return {};
  const keys = ['nodeSelector', 'tolerations'].filter(
    (key) => `${old.name}.${key}` in stored && !own?.[`${successor.name}.${key}`],
  );
  return Object.fromEntries(keys.map((key) => [`${successor.name}.${key}`, stored[`${old.name}.${key}`]]));
}

/** Merges the run's own settings over the installed config. */
function overInstalled(layers: Layers, choice: NamedSelection, current: Required<CurrentConfig>): Config {
  const given = layers.paths;
  // The stored `components` list has routing because routing is installed. That must not override a run that sets
  // `routing.enabled` to turn it off.
  const yielding = ({ components, ...others }: FlatSettings): FlatSettings => {
    const isKept = (name: unknown) => name !== 'routing' || !given.includes('routing.enabled');
    return isList(components) ? { ...others, components: components.filter(isKept) } : others;
  };
  const whole = yielding(declaredBy(current.parts).settings);
  const merged = mergeLayers(layers, whole);
  const named = namedIn(choice, splitConfig(merged).spec);
  const names: string[] = named.map(({ name }) => name);
  // If the run names any updater, all updaters matter. The pools of one updater decide which nodes another updater gets,
  // and whether that updater stays at all.
  const matters = (name: string) =>
    names.includes(name) || (isUpdaterName(name) && names.some(isUpdaterName));
  const unknown = current.unrecorded.filter((name) => matters(name) || isAll(choice.components ?? []));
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

/**
 * Pins the config to the cluster's platform. If the installed scheduler was built for another Kubernetes minor version,
 * its image is pinned too.
 */
function withInstalledVersions(config: Config, { parts, platform }: InstalledConfig): Config {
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

/** The config of a run with --reuse-config. */
export function reusedConfig(layers: Layers, choice: NamedSelection, installed: InstalledConfig): Config {
  return withInstalledVersions(overInstalled(layers, choice, installed), installed);
}
