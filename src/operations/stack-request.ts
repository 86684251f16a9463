import { uniqBy } from 'es-toolkit';
import { canonical } from '../base/data.js';
import { refuseIfAny, usageError } from '../base/errors.js';
import { fault } from '../base/finding.js';
import { type Component, COMPONENTS } from '../components/registry.js';
import { type Config, DEFAULT_CONFIG } from '../config/config.js';
import { checkConsistency } from '../config/consistency.js';
import { readExtras } from '../config/extras.js';
import { type Layers, mergeLayers, pathsIn } from '../config/load.js';
import { hasPools, poolsOf } from '../config/pools.js';
import { type Spec, splitConfig } from '../config/spec.js';
import { noHistory } from '../history/format.js';
import { listingHistoryRights, readCurrent } from '../history/installed.js';
import { declaredBy } from '../history/parts.js';
import { keyOf } from '../kube/objects.js';
import { checkPools, poolWarnings } from '../stack/guards/pools.js';
import {
  configuredUpdaters,
  expandAll,
  isAll,
  selectComponents,
  withDependencies,
} from '../stack/selection.js';
import { type Link, requestOf, type StackRequest } from './request.js';
import { readOrThrow } from './session.js';

export interface StackChoice {
  readonly words: readonly string[];
  /** Start from the installed config, not from the defaults. */
  readonly reuseConfig?: boolean;
  /** Lift `protect` for this run. */
  readonly resetConfig?: boolean;
  /** The installed config is to be printed, so its Secrets' values stay masked. */
  readonly masksSecrets?: boolean;
  /** Only these pools. */
  readonly pools?: readonly string[];
  /** The run only checks, so without pools in the config they are the installed ones. */
  readonly checksOnly?: boolean;
}

/** With `pools`, `all` means their updaters alone. */
function namedIn({ words, pools }: StackChoice, spec: Spec): Component[] {
  const updaters = configuredUpdaters(spec);
  const meant =
    pools && isAll(words)
      ? [...words.filter((word) => !isAll([word])), 'topology-updater']
      : expandAll(words, spec);
  const serves = ({ name, updater }: Component) =>
    !updater || !hasPools(spec) || poolsOf(spec, name).some((pool) => pools?.includes(pool) ?? true);
  return selectComponents(meant, { all: updaters, 'topology-updater': updaters }).filter(serves);
}

/** The layers over the installed config. The cluster to ask is in the layers alone. */
async function overInstalled(layers: Layers, choice: StackChoice, controls: Link) {
  const current = await readOrThrow(requestOf(mergeLayers(layers, {}), controls), ({ api }) =>
    readCurrent(api, !choice.masksSecrets).catch(listingHistoryRights(api, 'get list')),
  );
  if (!current.revision) throw noHistory();
  const { spec } = splitConfig(mergeLayers(layers, declaredBy(current.parts).settings));
  const names: string[] = namedIn(choice, spec).map(({ name }) => name);
  const unknown = current.unrecorded.filter((name) => names.includes(name) || isAll(choice.words));
  if (unknown.length > 0) throw noHistory(unknown.join(' and '));
  const { settings, disagreements } = declaredBy(current.parts, names);
  const given = pathsIn(layers);
  const open = [...disagreements].filter(([path]) => !given.includes(path));
  refuseIfAny(
    open.map(([path, message]) =>
      fault('ConfigsDisagree', message, `Name one component at a time, or choose with --set ${path}=VALUE.`),
    ),
  );
  return { config: mergeLayers(layers, settings), basedOn: current.revision.revision };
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

/** All but the extras. */
export async function readSelection(
  layers: Layers,
  given: StackChoice,
  controls: Link,
): Promise<{ config: Config; request: StackRequest }> {
  const { words, reuseConfig, resetConfig: resets } = given;
  if (reuseConfig && resets)
    throw usageError('--reuse-config and --reset-config contradict each other.', 'Keep one.');
  const { config, basedOn } = reuseConfig
    ? await overInstalled(layers, given, controls)
    : { config: mergeLayers(layers), basedOn: undefined };
  const request = requestOf(checkConsistency(config), controls);
  const pools = given.checksOnly && !hasPools(request.spec) ? undefined : given.pools;
  const choice = { ...given, pools };
  const named = namedIn(choice, request.spec);
  checkPools(choice, request.spec, named);
  const provenance = { fromFile: layers.fromFile, paths: pathsIn(layers), resets, basedOn };
  const run = withDependencies(named, request.spec, true);
  const warnings = pools
    ? []
    : [...leftOut(layers, config, words, run), ...poolWarnings(request.spec, words, run)];
  const everyUpdater =
    !pools && (isAll(words) || words.some((word) => word.toLowerCase() === 'topology-updater'));
  return { config, request: { ...request, named, pools, everyUpdater, provenance, warnings } };
}

/** Also reads the extras of every component that the run may come to include. */
export async function readStackRequest(
  layers: Layers,
  choice: StackChoice,
  controls: Link,
): Promise<StackRequest> {
  const { config, request } = await readSelection(layers, choice, controls);
  const read = await readExtras(config, withDependencies(request.named, request.spec, true));
  // An extra that is given again takes the installed one's place.
  const extras = choice.reuseConfig
    ? uniqBy(read.toReversed(), ({ object }) => keyOf(object)).reverse()
    : read;
  return { ...request, spec: { ...request.spec, extras } };
}
