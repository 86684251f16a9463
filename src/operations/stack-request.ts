import { uniqBy } from 'es-toolkit';
import { canonical } from '../base/data.js';
import { refuseIfAny, usageError } from '../base/errors.js';
import { fault } from '../base/finding.js';
import { type Component, COMPONENTS } from '../components/registry.js';
import { type Config, DEFAULT_CONFIG } from '../config/config.js';
import { checkConsistency } from '../config/consistency.js';
import { readExtras } from '../config/extras.js';
import { type Layers, mergeLayers, pathsIn } from '../config/load.js';
import { type Spec, splitConfig } from '../config/spec.js';
import { noHistory } from '../history/format.js';
import { readCurrent } from '../history/installed.js';
import { declaredBy } from '../history/parts.js';
import { keyOf } from '../kube/objects.js';
import {
  configuredUpdater,
  expandAll,
  isAll,
  selectComponents,
  withDependencies,
} from '../stack/selection.js';
import { type Controls, requestOf, type StackRequest } from './request.js';
import { readOrThrow } from './session.js';

export interface StackChoice {
  readonly words: readonly string[];
  /** Start from the installed config, not from the defaults. */
  readonly reuseConfig?: boolean;
  /** Lift `protect` for this run. */
  readonly resetConfig?: boolean;
}

function namedIn(words: readonly string[], spec: Spec): Component[] {
  const updaters = configuredUpdater(spec);
  return selectComponents(expandAll(words, spec), { all: updaters, 'topology-updater': updaters });
}

/** The layers over the installed config. The cluster to ask is in the layers alone. */
async function overInstalled(layers: Layers, words: readonly string[], controls: Controls) {
  const current = await readOrThrow(requestOf(mergeLayers(layers), controls), ({ api }) =>
    readCurrent(api, true),
  );
  if (!current.revision) throw noHistory();
  const { spec } = splitConfig(mergeLayers(layers, declaredBy(current.parts).settings));
  const names: string[] = namedIn(words, spec).map(({ name }) => name);
  const unknown = current.unrecorded.filter((name) => names.includes(name) || isAll(words));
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
  const expected = ({ updater }: Component) => isAll(words) || (updater && run.some((each) => each.updater));
  return COMPONENTS.filter((each) => !run.includes(each) && expected(each) && changed(each)).map(
    ({ name, updater }) =>
      `The config has settings for ${name}, which this run leaves out. Name it, or add it to "components"${updater ? ', or set updater.type' : ''}.`,
  );
}

/** All but the extras. */
export async function readSelection(
  layers: Layers,
  choice: StackChoice,
  controls: Controls,
): Promise<{ config: Config; request: StackRequest }> {
  const { words, reuseConfig, resetConfig: resets } = choice;
  if (reuseConfig && resets)
    throw usageError('--reuse-config and --reset-config contradict each other.', 'Keep one.');
  const { config, basedOn } = reuseConfig
    ? await overInstalled(layers, words, controls)
    : { config: mergeLayers(layers), basedOn: undefined };
  const request = requestOf(checkConsistency(config), controls);
  const named = namedIn(words, request.spec);
  const provenance = { fromFile: layers.fromFile, paths: pathsIn(layers), resets, basedOn };
  const warnings = leftOut(layers, config, words, withDependencies(named, request.spec, true));
  return { config, request: { ...request, named, provenance, warnings } };
}

/** Also reads the extras of every component that the run may come to include. */
export async function readStackRequest(
  layers: Layers,
  choice: StackChoice,
  controls: Controls,
): Promise<StackRequest> {
  const { config, request } = await readSelection(layers, choice, controls);
  const read = await readExtras(config, withDependencies(request.named, request.spec, true));
  // An extra that is given again takes the installed one's place.
  const extras = choice.reuseConfig
    ? uniqBy(read.toReversed(), ({ object }) => keyOf(object)).reverse()
    : read;
  return { ...request, spec: { ...request.spec, extras } };
}
