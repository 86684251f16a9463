// Kubernetes deletes a finished Job that has a TTL. The inventory remembers it, so that it is not run again.
import { type Finding, warning } from '../../base/finding.js';
import { expires, is, JOB } from '../../kube/kinds.js';
import { describe, isTrue, keyOf, type KubeObject } from '../../kube/objects.js';
import type { Content, Inventory } from '../state/inventory.js';
import { shortHash } from '../state/template-hash.js';
import { type Change, writes } from './change.js';

const UNCONFIRMED = 'it was started without --wait, and was deleted before tasd saw how it ended';

function digestOf({ spec }: KubeObject): string {
  return shortHash(spec);
}

function hasFailed({ live }: Change): boolean {
  return live !== undefined && isTrue(live, 'Failed');
}

function isComplete({ live }: Change): boolean {
  return live !== undefined && isTrue(live, 'Complete');
}

/** The inventory that remembers a Job with this spec. A Job that changes its component is still in the old inventory. */
export function recordOfJob(job: KubeObject, inventories: readonly Inventory[]): Inventory | undefined {
  return inventories.find(({ content }) => content.jobs?.[keyOf(job)] === digestOf(job));
}

/**
 * Turns the creation of a Job into `finished` if an earlier run started the same Job, so that it does not run twice.
 */
export function unlessFinished(change: Change, inventories: readonly Inventory[]): Change {
  const { verb, manifest, waitable } = change;
  if (verb !== 'create' || !expires(manifest) || hasFailed(change)) return change;
  const record = recordOfJob(waitable.object, inventories);
  if (!record) return change;
  const unconfirmed = record.content.unconfirmedJobs?.includes(keyOf(manifest)) && !isComplete(change);
  const note = unconfirmed ? UNCONFIRMED : 'it has run, and its TTL deleted it';
  return { waitable, manifest, verb: 'finished', unconfirmed, note };
}

/**
 * Warns of each Job that was deleted before tasd saw how it ended. tasd does not run it again, since that might
 * repeat a migration.
 */
export function adviseUnconfirmed(changes: readonly Change[]): Finding[] {
  const hint = 'If it has done its work, take it out of the extras. To run it again, change its spec.';
  return changes
    .filter(({ unconfirmed }) => unconfirmed)
    .map(({ manifest }) =>
      warning('Unchecked', `Not checked: that ${describe(manifest)} succeeded, since ${UNCONFIRMED}.`, hint),
    );
}

/**
 * The Jobs that an inventory remembers at a `stage` of the run. At the stage `intended`, it forgets each Job that the
 * run writes or finds failed, so that a rerun starts that Job. A Job is unconfirmed until a run has waited for it, or
 * has found it complete.
 */
export function jobsToRemember(
  changes: readonly Change[],
  { content }: Inventory,
  stage: 'intended' | 'applied' | 'awaited',
): Pick<Content, 'jobs' | 'unconfirmedJobs'> {
  const jobs = new Map(Object.entries(content.jobs ?? {}));
  const unconfirmed = new Set(content.unconfirmedJobs);
  for (const change of changes.filter(({ manifest }) => is(manifest, JOB))) {
    const [key, { verb }] = [keyOf(change.manifest), change];
    if (stage !== 'intended' && expires(change.manifest) && (writes(change) || !hasFailed(change))) {
      jobs.set(key, digestOf(change.waitable.object));
      const isNew = verb === 'create' || verb === 'recreate';
      const isConfirmed =
        verb === 'finished' ? !change.unconfirmed : stage === 'awaited' || (!isNew && isComplete(change));
      if (isConfirmed) unconfirmed.delete(key);
      else unconfirmed.add(key);
    } else if (writes(change) || hasFailed(change)) jobs.delete(key);
  }
  return { jobs: Object.fromEntries(jobs), unconfirmedJobs: [...unconfirmed] };
}
