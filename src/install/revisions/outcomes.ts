import { difference, intersection, omit, pick, union, uniq } from 'es-toolkit';
import { COMPONENT_NAMES, isForScheduling, isUpdaterName } from '../../stack/components/registry.js';
import { currentOf, type Draft, type Revision } from './format.js';

// An outcome belongs to a part. A component's config is good only once a run that included that component has
// succeeded with it. Until then the part is unproven, in its own revision and in each later one that carries it along.

const componentOf = (entry: string) => entry.split('/')[0] ?? '';

const before = (revisions: readonly Revision[], { revision }: Revision) =>
  revisions.filter((each) => each.revision < revision);

/** The unproven parts of a revision. For a revision of tasd 0.2.0 or earlier, they follow from the outcomes. */
export function unprovenIn(revisions: readonly Revision[], revision: Revision | undefined): string[] {
  if (!revision) return [];
  const { parts, outcome, unproven } = revision;
  if (unproven) return unproven.filter((entry) => componentOf(entry) in parts);
  const stored = Object.keys(parts).filter((name) => parts[name]?.revision === revision.revision);
  const carried = unprovenIn(revisions, currentOf(before(revisions, revision))).filter(
    (name) => name in parts,
  );
  if (outcome !== 'deployed') return union(carried, stored);
  // A run that stored no part only put right what an earlier run had begun.
  return stored.length > 0 ? difference(carried, stored) : [];
}

/** What a run answers for in some components: their parts, or of an updater's part only the run's pools. */
export function entriesFor({ pools }: Draft, components: readonly string[]): string[] {
  return components.flatMap((name) =>
    pools && isUpdaterName(name) ? pools.map((pool) => `${name}/${pool}`) : name,
  );
}

/** The settings and the objects that a revision changed. Its `changes` have them before a value or a last word. */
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
  // A new image or workload is the likeliest cause, and it is not known which one failed.
  const likely = changed.filter((subject) => /image|^(Deployment|DaemonSet|StatefulSet|Job) /i.test(subject));
  const isMended =
    likely.length > 0 ? difference(likely, now).length === 0 : intersection(changed, now).length > 0;
  const last = revisions.findLast((each) => currentOf([each]) && each.outcome !== 'pending');
  const isStillOpen = unprovenIn(revisions, last).some((entry) => componentOf(entry) === component);
  return isStillOpen && changed.length > 0 && !isMended;
}

/** Whether the current revision gives a component just the config for which an earlier wait has failed. */
function repeatsFailure(revisions: readonly Revision[], component: string): boolean {
  const current = currentOf(revisions);
  const digest = current?.parts[component]?.digest;
  const last = (current ? before(revisions, current) : []).findLast(
    ({ revision, parts: { [component]: part } }) => part?.revision === revision && part.digest === digest,
  );
  return !!digest && !!last && last.outcome !== 'deployed' && !last.unwaited;
}

/**
 * The entries that stay unproven after a run has succeeded. It `waited` if it saw its objects ready. Without a wait,
 * it has shown nothing about a component of which it wrote nothing, or in which it left a failed change in place.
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
 * The revisions after a wait has failed for some entries of the `current` one. That takes back what a run without a
 * wait had shown of those parts. A part that was once seen ready stays good, since the cluster may be at fault.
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
    // An earlier revision stays a target for a rollback, which then passes over the unproven part alone.
    const hasFailed =
      each.revision === current?.revision && shared.some((entry) => originOf(each, entry) === each.revision);
    return hasFailed ? { ...omit(each, ['unwaited']), unproven, outcome: 'failed' } : { ...each, unproven };
  });
}

/** A part that is good in the current revision is good in each revision that has it. */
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

/** The components whose parts fit only each other: the updaters share out the nodes, and routing names the scheduler. */
function groupOf(name: string): string[] {
  const isIn = [isUpdaterName, isForScheduling].find((each) => each(name));
  return isIn ? COMPONENT_NAMES.filter((each) => isIn(each)) : [name];
}

/** The last revision before another in which a group of components has only good parts. */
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

/** A component whose part a rollback does not restore, and the revision that it is taken from instead, if any. */
export interface Substitute {
  readonly component: string;
  readonly from?: number;
}

/**
 * What a rollback to a revision restores. Each unproven part that the revision only carried along gives way to the
 * last good part. Without one, the component counts as unrecorded, and so stays as it is.
 * A revision that failed is restored only if the user names it, and its own parts are then what the user asks for.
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

/** The newest `keep`, and in any case the current one, the last good one, and those that a rollback may need. */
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
