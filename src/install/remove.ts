import * as z from 'zod/mini';
import { isFields } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { components, names, onOff, SHARED, type StackOptions } from '../stack/command/options.js';
import { requestOf } from '../stack/command/request.js';
import { type Component, COMPONENTS, UPDATERS } from '../stack/components/registry.js';
import { type Layers, layersOf } from '../stack/config/load.js';
import { poolOfSetting } from '../stack/config/pools.js';
import type { Consents, Spec } from '../stack/config/spec.js';
import { configuredUpdaters, expandAll, isAll, selectComponents } from '../stack/selection.js';
import { GIVE_A_VALUE, text } from '../stack/settings/values.js';
import { type ChangeReport, reportChanges } from './pipeline/report.js';
import { previewChange, runChange } from './pipeline/run.js';

export interface RemoveOptions extends Omit<StackOptions, 'reuseConfig'>, Omit<Consents, 'takeOwnership'> {
  /** Give up tasd's ownership of the objects, and leave them running. */
  readonly orphan?: boolean;
  /** Only report what would be deleted. */
  readonly dryRun?: boolean;
  /**
   * The updater's node selector, as the user expects it. The removal is refused if an updater has a different selector.
   */
  readonly nodeSelector?: Readonly<Record<string, string>>;
}

export const REMOVE_OPTIONS = optionsSchema<RemoveOptions>('remove')({
  ...SHARED,
  components,
  pools: names,
  nodeSelector: z.optional(
    z
      .record(text, z.string('Give text.'), "Write it like { pool: 'numa' }.")
      .check(z.refine((labels) => Object.keys(labels).length > 0, GIVE_A_VALUE)),
  ),
  orphan: onOff,
  dryRun: onOff,
  deleteData: onOff,
  allowStranded: onOff,
});

/**
 * Argo CD 3 calls an object Synced if it has the label app.kubernetes.io/instance, as the stack's objects do, and no
 * tracking annotation.
 */
const AFTER_ORPHANING =
  'The objects keep running, and no tool manages them until one applies them. With Argo CD, run one full sync without ApplyOutOfSyncOnly, even if it shows them as Synced.';

/** Whether the settings say which updater is meant. A config file always does, if only through the default type. */
export function choosesUpdater({ files, overrides, fromFile }: Layers): boolean {
  const given = [
    ...files.flatMap((file) => Object.entries(file)),
    ...overrides.map(({ path, value }) => [path, value] as const),
  ];
  // A value can be a whole section, as in --set "updater={type: NFD}".
  const paths = given.flatMap(([path, value]) => [
    path,
    ...Object.keys(isFields(value) ? value : {}).map((key) => `${path}.${key}`),
  ]);
  return fromFile || paths.some((path) => path === 'updater.type' || poolOfSetting(path));
}

/**
 * The components to remove. If the settings choose an updater, `topology-updater` means only that updater. `all` then
 * leaves out the other updater too, unless the settings come from a config file.
 */
function componentsToRemove(
  { components: words = [], pools, config }: RemoveOptions,
  spec: Spec,
): Component[] {
  const layers = layersOf(config);
  const isChosen = choosesUpdater(layers);
  const updaters = isChosen ? configuredUpdaters(spec) : UPDATERS;
  const all =
    isChosen && !layers.fromFile
      ? [...COMPONENTS.filter(({ updater }) => !updater), ...updaters]
      : COMPONENTS;
  const groups = { all, 'topology-updater': updaters };
  const meant = pools && isAll(words) ? UPDATERS.map(({ name }) => name) : expandAll(words, spec);
  const chosen = selectComponents(meant, groups).map(({ name }) => name);
  // Routing is removed with the scheduler, since a routed pod would otherwise stay Pending.
  return selectComponents(chosen.includes('scheduler') ? [...chosen, 'routing'] : chosen, groups);
}

/** Deletes what tasd owns of these components. It needs none of the settings that the deploy had. */
export async function remove(options: RemoveOptions = {}): Promise<ChangeReport> {
  options = checkOptions(REMOVE_OPTIONS, options);
  const { components: words = [], dryRun, nodeSelector, pools, orphan } = options;
  const request = requestOf(options);
  if (orphan && (pools ?? nodeSelector))
    throw usageError(
      '--orphan gives up whole components, with all of their nodes and pools.',
      'Leave --pool and --node-selector out.',
    );
  if (orphan && request.options.deleteData)
    throw usageError('--orphan deletes nothing, so it contradicts --delete-data.', 'Keep one.');
  const named = componentsToRemove(options, request.spec);
  const other = pools && named.find(({ updater }) => !updater);
  if (other)
    throw usageError(`${other.name} has no pools.`, 'Remove it in a run of its own, without --pool.');
  if (nodeSelector && !named.some(({ updater }) => updater))
    throw usageError('--node-selector is about an updater, and this run removes none.', 'Leave it out.');
  const namesApi = words.some((word) => word.toLowerCase() === 'api');
  const change = {
    ...request,
    options: { ...request.options, orphan },
    named,
    pools,
    provenance: { fromFile: false, paths: [] },
    removing: { namesApi, nodeSelector },
  };
  return reportChanges(request, async (session) => {
    if (dryRun) return previewChange(session, change, 'dry run');
    const undoReport = await runChange(session, change);
    const { ok, objects, info } = session.recorder;
    if (ok && objects.some(({ action }) => action === 'orphaned')) info(AFTER_ORPHANING);
    return undoReport;
  });
}
