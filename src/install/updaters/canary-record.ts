import { differenceBy, intersectionBy, sortBy, unionBy } from 'es-toolkit';
import { all, failure } from '../../base/errors.js';
import { toJson } from '../../base/json.js';
import { type Step, stepId } from '../../engine/plan/plan.js';
import { waitStep } from '../../engine/plan/steps.js';
import { readBackup, writeBackup } from '../../engine/state/canary-backup.js';
import {
  type Content,
  type Inventory,
  inventoryObject,
  type JournalEntry,
} from '../../engine/state/inventory.js';
import { ownerOf } from '../../engine/state/ownership.js';
import type { Api } from '../../kube/client/api.js';
import { describe, keyOf, type Ref, refOf } from '../../kube/objects.js';
import type { WritingRun } from '../../kube/recorder.js';

/** A Secret holds 1 MiB. */
const MOST_BYTES = 900_000;

/** What a killed canary changed. `lost` are the objects whose old state it could not store. */
export interface Trial {
  readonly entries: readonly JournalEntry[];
  readonly lost: readonly Ref[];
}

export async function readTrial(api: Api, inventories: readonly Inventory[]): Promise<Trial> {
  const read = async ({ component, content: { canary } }: Inventory): Promise<Trial> => {
    const { changes = [], unsaved = [] } = canary ?? {};
    const saved = intersectionBy(unsaved.length > 0 ? await readBackup(api, component) : [], unsaved, keyOf);
    const entries = saved.map((before) => ({
      component: ownerOf(before) ?? component,
      ref: refOf(before),
      before,
    }));
    return { entries: [...changes, ...entries], lost: differenceBy(unsaved, saved, keyOf) };
  };
  const trials = await all(inventories.map(read));
  return { entries: trials.flatMap(({ entries }) => entries), lost: trials.flatMap(({ lost }) => lost) };
}

/**
 * Returns the inventory's record of a canary, and the step that backs up the old objects in a Secret. If they do not
 * all fit, the largest objects are left out.
 */
export function recordOfTrial(
  component: string,
  nodes: string[],
  { entries, lost }: Trial,
): { record: Content['canary']; backup: Step } {
  const old = entries.flatMap(({ before }) => before ?? []);
  const sized = differenceBy(old, lost, keyOf).map((object) => ({
    object,
    bytes: Buffer.byteLength(toJson(object)),
  }));
  let room = MOST_BYTES;
  const saved = sortBy(sized, ['bytes'])
    .filter(({ bytes }) => (room -= bytes) >= 0)
    .map(({ object }) => object);
  const object = inventoryObject(component);
  const perform = ({ api }: WritingRun) => writeBackup(api, component, saved);
  return {
    record: {
      nodes,
      changes: entries.filter(({ before }) => !before),
      unsaved: unionBy(lost, old.map(refOf), keyOf),
    },
    // The backup Secret is deleted when the record is dropped. So the record is written first, or the Secret could leak.
    backup: {
      type: 'task',
      id: stepId('back up', object),
      phase: 'record intent',
      object,
      perform,
      needs: [stepId('record intent', object)],
    },
  };
}

/** A step that fails the undo of a canary, for an object whose old state a killed run could not back up. */
export function notRestored({ apiVersion, kind, ...metadata }: Ref): Step {
  const live = { apiVersion, kind, metadata };
  const message = `${describe(live)} was not restored, since the run that changed it was cut off and could not store it.`;
  return waitStep('unsaved', 'await gone', { live }, () =>
    Promise.reject(failure('NotRestored', message, 'Deploy the old config.')),
  );
}
