import { partition, uniqBy } from 'es-toolkit';
import { failure } from '../../base/errors.js';
import type { Step } from '../../engine/plan/plan.js';
import { waitStep } from '../../engine/plan/steps.js';
import type { Content, JournalEntry } from '../../engine/state/inventory.js';
import { describe, groupKind, keyOf, type Ref } from '../../kube/objects.js';

/** Half of what a ConfigMap holds; the rest is for the inventory's members. */
const MOST_BYTES = 2 ** 19;

/** What a later run needs to undo a trial. Secrets have no place in a ConfigMap, and the largest objects may find none. */
export function recordOfTrial(
  nodes: string[],
  entries: readonly JournalEntry[],
  earlier: readonly Ref[],
): Content['canary'] {
  const sizes = new Map(entries.map((entry) => [entry, Buffer.byteLength(JSON.stringify(entry))]));
  let room = MOST_BYTES;
  const fits = (entry: JournalEntry) =>
    !entry.before || (groupKind(entry.ref) !== 'Secret' && (room -= sizes.get(entry) ?? 0) >= 0);
  const [changes, left] = partition(
    entries.toSorted((a, b) => (sizes.get(a) ?? 0) - (sizes.get(b) ?? 0)),
    fits,
  );
  return { nodes, changes, unsaved: uniqBy([...earlier, ...left.map(({ ref }) => ref)], keyOf) };
}

/** Fails a rollback for an object whose old state only the killed run knew. */
export function notRestored({ apiVersion, kind, ...metadata }: Ref): Step {
  const live = { apiVersion, kind, metadata };
  const message = `${describe(live)} was not restored, since the run that changed it was cut off and could not store it.`;
  return waitStep('unsaved', 'await gone', { live }, () =>
    Promise.reject(failure('NotRestored', message, 'Deploy the old config.')),
  );
}
