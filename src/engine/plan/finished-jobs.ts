// Kubernetes deletes a finished Job that has a TTL. The inventory remembers it, so that it is not run again.
import { createHash } from 'node:crypto';
import { canonical } from '../../base/data.js';
import { expires, is, JOB } from '../../kube/kinds.js';
import { isTrue, keyOf } from '../../kube/objects.js';
import type { Content, Inventory } from '../state/inventory.js';
import { writes, type Change } from './change.js';

function digestOf({ waitable }: Change): string {
  return createHash('sha256').update(canonical(waitable.object.spec)).digest('hex').slice(0, 16);
}

function hasFailed({ live }: Change): boolean {
  return live !== undefined && isTrue(live, 'Failed');
}

/** Turns the creation of a Job that has run already into no change. */
export function unlessFinished(change: Change, inventories: readonly Inventory[]): Change {
  const { verb, manifest, waitable } = change;
  if (verb !== 'create' || !expires(manifest) || hasFailed(change)) return change;
  // A Job that moves to another component is still in the old component's inventory.
  return inventories.some(({ content }) => content.jobs?.[keyOf(manifest)] === digestOf(change))
    ? { waitable, manifest, verb: 'finished', note: 'it has run, and its TTL deleted it' }
    : change;
}

/** The Jobs that an inventory remembers. Until the run has `succeeded`, that is none which it starts or finds failed. */
export function jobsToRemember(
  changes: readonly Change[],
  { content }: Inventory,
  succeeded: boolean,
): Content['jobs'] {
  const jobs = new Map(Object.entries(content.jobs ?? {}));
  for (const change of changes.filter(({ manifest }) => is(manifest, JOB))) {
    const key = keyOf(change.manifest);
    if (succeeded && expires(change.manifest) && (writes(change) || !hasFailed(change)))
      jobs.set(key, digestOf(change));
    else if (writes(change) || hasFailed(change)) jobs.delete(key);
  }
  return Object.fromEntries(jobs);
}
