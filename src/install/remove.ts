import { usageError } from '../base/errors.js';
import type { Request } from '../stack/command/request.js';
import { COMPONENTS, UPDATERS } from '../stack/components/registry.js';
import { configuredUpdaters, expandAll, isAll, selectComponents } from '../stack/selection.js';
import { type ChangeReport, reportChanges } from './pipeline/report.js';
import { previewChange, runChange } from './pipeline/run.js';

export interface RemoveChoice {
  readonly words: readonly string[];
  /** Where the user chose the updater's type, which narrows `topology-updater`. A choice for this run narrows `all` too. */
  readonly typed: 'in a file' | 'for this run' | false;
  readonly dryRun?: boolean;
  /** Give the objects up, and leave them running. */
  readonly orphan?: boolean;
  /** Only these pools. */
  readonly pools?: readonly string[];
  /** The nodes that the user means. The removal is refused if an updater runs on others. */
  readonly nodeSelector?: Readonly<Record<string, string>>;
}

/** Deletes what tasd owns of these components. It needs none of the settings that the deploy had. */
export function runRemove(
  request: Request,
  { words, typed, dryRun, nodeSelector, pools, orphan }: RemoveChoice,
): Promise<ChangeReport> {
  if (orphan && (pools ?? nodeSelector))
    throw usageError(
      '--orphan gives up whole components, with all of their nodes and pools.',
      'Leave --pool and --node-selector out.',
    );
  if (orphan && request.options.deleteData)
    throw usageError('--orphan deletes nothing, so it contradicts --delete-data.', 'Keep one.');
  const updaters = typed ? configuredUpdaters(request.spec) : UPDATERS;
  const all =
    typed === 'for this run' ? [...COMPONENTS.filter(({ updater }) => !updater), ...updaters] : COMPONENTS;
  const chosen = { all, 'topology-updater': updaters };
  const meant = pools && isAll(words) ? UPDATERS.map(({ name }) => name) : expandAll(words, request.spec);
  const names = selectComponents(meant, chosen).map(({ name }) => name);
  // A routed pod with no scheduler would stay Pending.
  const components = selectComponents(names.includes('scheduler') ? [...names, 'routing'] : names, chosen);
  const other = pools && components.find(({ updater }) => !updater);
  if (other)
    throw usageError(`${other.name} has no pools.`, 'Remove it in a run of its own, without --pool.');
  if (nodeSelector && !components.some(({ updater }) => updater))
    throw usageError('--node-selector is about an updater, and this run removes none.', 'Leave it out.');
  const namesApi = words.some((word) => word.toLowerCase() === 'api');
  const change = {
    ...request,
    options: { ...request.options, orphan },
    named: components,
    pools,
    provenance: { fromFile: false, paths: [] },
    removing: { namesApi, nodeSelector },
  };
  return reportChanges(request, (session) =>
    dryRun ? previewChange(session, change, 'dry run') : runChange(session, change),
  );
}
