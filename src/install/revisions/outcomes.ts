import { difference, intersection, omit, pick, union, uniq } from 'es-toolkit';
import { COMPONENT_NAMES, isForScheduling, isUpdaterName } from '../../stack/components/registry.js';
import { currentOf, type Draft, type Revision } from './format.js';

// Success and failure are tracked for each part, which is one component's share of a revision. A part is good only once
// a run that included its component has succeeded with it. Until then the part is unproven, in its own revision and in
// each later revision that shares it. An "entry" names a part as `component`, or a pool of it as `component/pool`.

const componentOf = (entry: string) => entry.split('/')[0] ?? '';

const before = (revisions: readonly Revision[], { revision }: Revision) =>
  revisions.filter((each) => each.revision < revision);

/** The unproven entries of a revision. tasd 0.2.0 and earlier did not store them, so they are derived from outcomes. */
export function unprovenIn(revisions: readonly Revision[], revision: Revision | undefined): string[] {
  if (!revision) return [];
  const { parts, outcome, unproven } = revision;
  if (unproven) return unproven.filter((entry) => componentOf(entry) in parts);
  const stored = Object.keys(parts).filter((name) => parts[name]?.revision === revision.revision);
  const carried = unprovenIn(revisions, currentOf(before(revisions, revision))).filter(
    (name) => name in parts,
  );
  if (outcome !== 'deployed') return union(carried, stored);
  // A successful run that stored no part only finished an earlier run's work, and so proved all parts.
  return stored.length > 0 ? difference(carried, stored) : [];
}

/** The entries that a run can prove or disprove for these components. With --pool, an updater has an entry per pool. */
export function entriesFor({ pools }: Draft, components: readonly string[]): string[] {
  return components.flatMap((name) =>
    pools && isUpdaterName(name) ? pools.map((pool) => `${name}/${pool}`) : name,
  );
}

/**
 * The settings and objects that a revision changed. They are taken from the lines of its `changes`, which read
 * "path=value" or end with a word such as "added".
 */
function subjectsOf({ changes }: Pick<Revision, 'changes'>): string[] {
  return changes.map((change) => change.replace(/=.*| \w+$/s, '')).filter((subject) => /[./]/.test(subject));
}

/** Whether a wait has failed for a component, and a run leaves in place what may have caused that. */
function keepsFailure(revisions: readonly Revision[], draft: Draft, component: string): boolean {
  const failed = revisions.findLast(
    ({ revision, outcome, parts }) => outcome === 'failed' && parts[component]?.revision === revision,
  );
  const changed = failed && !failed.unwaited ? subjectsOf(failed) : [];
  const now = subjectsOf(draft);
  // A new image or workload is the likeliest cause. It is not known which of them failed, so all of them must change.
  const likely = changed.filter((subject) => /image|^(Deployment|DaemonSet|StatefulSet|Job) /i.test(subject));
  const isMended =
    likely.length > 0 ? difference(likely, now).length === 0 : intersection(changed, now).length > 0;
  const last = revisions.findLast((each) => currentOf([each]) && each.outcome !== 'pending');
  const isStillOpen = unprovenIn(revisions, last).some((entry) => componentOf(entry) === component);
  return isStillOpen && changed.length > 0 && !isMended;
}

/** Whether the current revision gives a component exactly the config for which an earlier wait has failed. */
function repeatsFailure(revisions: readonly Revision[], component: string): boolean {
  const current = currentOf(revisions);
  const digest = current?.parts[component]?.digest;
  const last = (current ? before(revisions, current) : []).findLast(
    ({ revision, parts: { [component]: part } }) => part?.revision === revision && part.digest === digest,
  );
  return !!digest && !!last && last.outcome !== 'deployed' && !last.unwaited;
}

/**
 * The entries that stay unproven after a run has succeeded. `waited` means that the run saw its objects become ready. A
 * run that did not wait proves nothing about a component if it wrote none of its objects, or left a failed change in
 * place.
 */
export function stillUnproven(
  revisions: readonly Revision[],
  unproven: readonly string[],
  draft: Draft,
  waited: boolean,
): string[] {
  const { included, written, fresh } = draft;
  const isShown = (name: string) =>
    waited ||
    (fresh.has(name)
      ? !keepsFailure(revisions, draft, name) && !repeatsFailure(revisions, name)
      : written.includes(name));
  const shown = entriesFor(draft, included.filter(isShown));
  return unproven.filter((entry) => !shown.includes(entry) && !shown.includes(componentOf(entry)));
}

const originOf = (revision: Revision | undefined, entry: string) =>
  revision?.parts[componentOf(entry)]?.revision;

/**
 * Updates the revisions after a wait has failed for some entries of the `current` revision. A part that only a run
 * without a wait had proved becomes unproven again. A part that was once seen ready stays good, since the cluster may
 * be at fault.
 */
export function disproved(
  revisions: readonly Revision[],
  current: Revision | undefined,
  failed: readonly string[],
): Revision[] {
  const doubted = failed.filter((entry) =>
    revisions.some(({ revision, unwaited }) => unwaited && revision === originOf(current, entry)),
  );
  return revisions.map((each) => {
    const shared = doubted.filter((entry) => originOf(each, entry) === originOf(current, entry));
    if (shared.length === 0) return each;
    const unproven = union(unprovenIn(revisions, each), shared);
    // An earlier revision keeps its outcome, and so stays a target for a rollback. That skips only the unproven part.
    const hasFailed =
      each.revision === current?.revision && shared.some((entry) => originOf(each, entry) === each.revision);
    return hasFailed ? { ...omit(each, ['unwaited']), unproven, outcome: 'failed' } : { ...each, unproven };
  });
}

/** Marks each part that is good in the current revision as good in every other revision that shares it. */
export function sharingProofs(revisions: readonly Revision[]): Revision[] {
  const current = currentOf(revisions);
  const open = unprovenIn(revisions, current).map(componentOf);
  return revisions.map((each) => {
    const isOpen = (entry: string) =>
      open.includes(componentOf(entry)) || originOf(each, entry) !== originOf(current, entry);
    return each.unproven?.every(isOpen) === false
      ? { ...each, unproven: each.unproven.filter(isOpen) }
      : each;
  });
}

/**
 * The components whose parts must be restored together. The updaters divide the nodes among them, and routing names the
 * scheduler.
 */
function groupOf(name: string): string[] {
  const isIn = [isUpdaterName, isForScheduling].find((each) => each(name));
  return isIn ? COMPONENT_NAMES.filter((each) => isIn(each)) : [name];
}

/** The last revision before `revision` in which a group of components has only good parts. */
function lastGood(
  revisions: readonly Revision[],
  revision: Revision,
  group: readonly string[],
): Revision | undefined {
  return before(revisions, revision).findLast(
    (each) =>
      currentOf([each]) && !unprovenIn(revisions, each).some((entry) => group.includes(componentOf(entry))),
  );
}

/** A component whose unproven part a rollback skips. `from` is the revision that supplies a good part, if any does. */
export interface Substitute {
  readonly component: string;
  readonly from?: number;
}

/**
 * What a rollback to a revision restores. Each unproven part that the revision only inherited is replaced by the last
 * good part. If there is no good part, the component counts as unrecorded, and so stays as it is. A failed revision is
 * restored only if the user names it, so the parts that it stored itself are restored although they are unproven.
 */
export function withGoodParts(
  revisions: readonly Revision[],
  target: Revision,
): { restored: Revision; substitutes: Substitute[] } {
  const isAskedFor = (name: string) =>
    target.outcome !== 'deployed' && target.parts[name]?.revision === target.revision;
  const failed = uniq(unprovenIn(revisions, target).map(componentOf)).filter((name) => !isAskedFor(name));
  let { parts, unrecorded } = target;
  const substitutes = failed.map((component) => {
    const group = groupOf(component);
    const good = lastGood(revisions, target, group);
    const found = pick(good?.parts ?? {}, group);
    const isFound = Object.keys(found).length > 0;
    parts = isFound ? { ...omit(parts, group), ...found } : omit(parts, [component]);
    if (!isFound) unrecorded = [...unrecorded, component];
    return { component, from: isFound ? good?.revision : undefined };
  });
  return { restored: { ...target, parts, unrecorded }, substitutes };
}

/**
 * The revisions to keep: the newest `keep` revisions, the current revision, the last good revision, and any that a
 * rollback may need.
 */
export function trimmed(revisions: readonly Revision[], keep: number): Revision[] {
  const current = currentOf(revisions);
  const good = revisions.findLast(({ outcome }) => outcome === 'deployed');
  const needed = [
    current,
    good,
    currentOf(revisions.filter(({ outcome }) => outcome !== 'pending')),
    revisions.find(({ revision }) => current?.outcome !== 'deployed' && revision === current?.rollbackTo),
    ...(good
      ? unprovenIn(revisions, good).map((entry) => lastGood(revisions, good, groupOf(componentOf(entry))))
      : []),
  ];
  return revisions.filter((each, index) => index >= revisions.length - keep || needed.includes(each));
}
