import { all } from '../base/errors.js';
import { executePlan } from '../engine/execute/execute.js';
import type { Journal } from '../engine/execute/journal.js';
import { withoutWayBack } from '../engine/plan/deploy.js';
import { layOut } from '../engine/plan/preview.js';
import { readUndo } from '../engine/plan/rollback.js';
import { Recorder } from '../engine/recorder.js';
import { planRollback } from '../stack/plans.js';
import type { Situation } from '../stack/situation.js';
import type { Canary } from '../stack/updaters/canary.js';
import { isUpdater, listUpdaters } from '../stack/updaters/recognise.js';
import type { Start } from './approve.js';
import type { Rollback } from './change-report.js';
import type { Locked } from './locked.js';

/** Undoes the journal, with a recorder of its own, so that the report keeps the cause and the rollback apart. */
export async function rollBack(
  locked: Locked<Start>,
  journal: Journal,
  first: Situation,
  canary: Canary | undefined,
): Promise<Rollback> {
  locked.recorder.info('Rolling back.');
  const [api, recorder] = [locked.recoveryApi(), new Recorder(locked.recorder.emit)];
  try {
    // A canary's record has served once the run that holds it has been undone.
    const inventories = first.changeSet.inventories.map((each) => ({
      ...each,
      content: { ...each.content, canary: canary ? undefined : withoutWayBack(each) },
    }));
    const [undo, updaters] = await all([
      readUndo(api, journal, inventories, first.changeSet.policy),
      journal.entries.some(({ before }) => isUpdater(before)) ? listUpdaters(api) : [],
    ]);
    for (const { component, object } of undo.restores) recorder.expect(component, object);
    layOut(recorder, [], undo.created.targets);
    await executePlan({ api, recorder }, planRollback(undo, { ...first, updaters }, canary?.undo ?? []));
  } catch (error) {
    recorder.fail(error);
  }
  return { ok: recorder.ok, objects: recorder.objects, errors: recorder.errors };
}
