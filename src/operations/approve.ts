import { pickBy } from 'es-toolkit';
import { all, refuseIfAny } from '../base/errors.js';
import { type Fact, known, valueOf, valueOr } from '../base/fact.js';
import { errorsIn, type Finding } from '../base/finding.js';
import { COMPONENT_NAMES } from '../components/registry.js';
import { poolOfSetting } from '../config/pools.js';
import type { ChangeSet } from '../engine/plan/change-set.js';
import { writes } from '../engine/plan/change.js';
import { layOut } from '../engine/plan/preview.js';
import type { Run } from '../engine/recorder.js';
import { inventoryObject } from '../engine/state/inventory.js';
import { isInstalled } from '../engine/state/recovery.js';
import { type Past, readPast, withRemains } from '../history/draft.js';
import { currentOf } from '../history/format.js';
import { guardOmissions, guardOutdated, type Replacement } from '../history/guards.js';
import { digestOf, partOfRun } from '../history/parts.js';
import { readUser } from '../history/recording.js';
import { type History, readHistory, readIndex } from '../history/store.js';
import type { Api } from '../kube/client/api.js';
import { ifAllowed } from '../kube/client/errors.js';
import { knownResource } from '../kube/kinds.js';
import { type KubeObject, refOf } from '../kube/objects.js';
import type { ReadStack } from '../stack/build.js';
import type { Situation } from '../stack/situation.js';
import { listUpdaters } from '../stack/updaters/recognise.js';
import { assess, type Purpose } from './assess.js';
import type { StackRequest } from './request.js';
import { type Ground, readGround, readStack, retiringIn } from './wanted.js';

/** What a deploy reads along with its lock. */
export interface Start extends Ground {
  readonly history: Fact<History>;
  readonly user: string;
}

export interface Approved {
  readonly situation: Situation;
  readonly past: Past;
}

/** Asks for what the comparison will most likely read. Should any of it fail, so will the read that counts. */
function readAhead(api: Api, objects: readonly KubeObject[]): void {
  const refs = [...COMPONENT_NAMES.map(inventoryObject), ...objects.filter(knownResource)].map(refOf);
  void Promise.allSettled([...refs.map((ref) => api.get(ref)), listUpdaters(api)]);
}

/**
 * The objects are read in the same round trip, and so a moment before the lock is held. That stands for a read under
 * it unless another run was at work, which shows as a held lock or a pending revision. Every write is pinned besides.
 */
export async function readStart(given: Run, request: StackRequest, purpose: Purpose): Promise<Start> {
  given.api.ahead.forget();
  const run = { ...given, api: given.api.with({ readsAhead: true }) };
  const reading = all([
    readGround(run.api, request),
    ifAllowed(readHistory(run.api)),
    purpose === 'deploy' ? readUser(run.api) : '',
  ]);
  if (request.likely) readAhead(run.api, request.likely);
  const [ground, history, user] = await reading;
  if (!history.known || history.value.revisions.at(-1)?.outcome === 'pending') given.api.ahead.forget();
  return { ...ground, history, user };
}

/** The history was read before the lock was held, so a real run that saw another at work reads it again, beside the parts that it points to. */
async function pastOf(
  run: Run,
  request: StackRequest,
  start: Start,
  stack: ReadStack,
  purpose: Purpose,
): Promise<Past> {
  const parts = new Map(
    start.components.map((component) => {
      const implied = !request.named.includes(component);
      const stored = request.restoring?.parts.get(component.name);
      const part = partOfRun(component, request.spec, stack, implied, request.pools);
      return [
        component.name as string,
        {
          part: { ...part, settings: stored?.settings ?? part.settings },
          implied,
          fromFile: request.restoring?.target.parts[component.name]?.fromFile,
          pools: component.updater && request.pools,
        },
      ];
    }),
  );
  const read = (history?: History) => readPast(run.api, history, parts, retiringIn(request, start, stack));
  const history = valueOf(start.history);
  const [past, now] = await all([read(history), purpose === 'deploy' ? readIndex(run.api) : history]);
  const isCurrent = now.live?.metadata.resourceVersion === history.live?.metadata.resourceVersion;
  return isCurrent ? past : read(await readHistory(run.api));
}

/** The stored parts that the run replaces or removes. */
function replacementsIn({ history, entries, retired }: Past, changeSet: ChangeSet): Replacement[] {
  const stored = currentOf(history?.revisions ?? [])?.parts ?? {};
  const isThere = (name: string) =>
    changeSet.inventories.some((each) => each.component === name && isInstalled(each));
  const isWritten = (name: string) =>
    changeSet.changes.some((each) => each.waitable.component === name && writes(each));
  const parts = [...entries.values()].map(({ part }) => part);
  const wholeRun = {
    settings: Object.fromEntries(parts.flatMap(({ settings }) => Object.entries(settings))),
    extras: parts.flatMap(({ extras }) => extras),
    objects: [],
  };
  // A pool that changes its updater moves to another component's part.
  const pools = pickBy(wholeRun.settings, (_value, path) => !!poolOfSetting(path));
  return Object.entries(stored).flatMap(([component, ref]): Replacement[] => {
    if (retired.has(component)) return [{ component, ref, old: retired.get(component), now: wholeRun }];
    const entry = entries.get(component);
    if (!entry || !isThere(component) || (entry.implied && !isWritten(component))) return [];
    const now = withRemains(entry);
    if (!entry.old && ref.digest === digestOf(now)) return [];
    return [{ component, ref, old: entry.old, now: { ...now, settings: { ...pools, ...now.settings } } }];
  });
}

/** Refuses a protected or outdated config, and warns of what a run resets by leaving it out. */
function checkPast(
  { provenance, spec, restoring }: StackRequest,
  past: Past,
  changeSet: ChangeSet,
  purpose: Purpose,
): Finding[] {
  const current = currentOf(past.history?.revisions ?? []);
  const outdated = purpose === 'diff' ? [] : guardOutdated(provenance, current);
  if (outdated.length > 0 || !current || restoring) return outdated;
  const lifted = purpose === 'diff' ? { ...provenance, resets: true } : provenance;
  return guardOmissions(lifted, current.revision, replacementsIn(past, changeSet), spec.protect === true);
}

const NO_PAST: Past = { entries: new Map(), retired: new Map(), others: [] };

/** Assesses a deploy, lays out its objects in the report, and throws if it is refused. A second look brings the `first`. */
export async function approve(
  run: Run,
  request: StackRequest,
  start: Start,
  purpose: Purpose,
  first?: Approved,
): Promise<Approved> {
  const { recorder } = run;
  const stack = await readStack(run, request, start);
  const [{ situation, refusals, advice }, read] = await all([
    assess(run, request, start, stack, purpose),
    first ? known(first.past) : ifAllowed(pastOf(run, request, start, stack, purpose)),
  ]).finally(() => run.api.ahead.forget());
  const { changeSet } = situation;
  const { changes, refused, prune } = changeSet;
  layOut(recorder, changes, [...prune.targets, ...prune.kept]);
  for (const { waitable } of refused) recorder.record(waitable.component, waitable.object, 'failed');
  // The refusals list every missing right, and the failed read only the first.
  if (!read.known) refuseIfAny(refusals);
  if (!read.known && purpose === 'diff')
    recorder.warn(`The installed config was not compared with this one. ${read.cause?.message ?? ''}`);
  const past = purpose === 'diff' ? valueOr(read, NO_PAST) : valueOf(read);
  const omissions = first ? [] : checkPast(request, past, changeSet, purpose);
  refuseIfAny([...errorsIn(omissions), ...refusals]);
  // With --wait, the rollout itself reports a DaemonSet that has no nodes.
  const told = purpose === 'deploy' && request.options.wait.enabled;
  for (const { subject, message, hint } of [...omissions, ...advice])
    if (subject !== 'placement' || !told) recorder.warn(`${message} ${hint}`);
  return { situation, past };
}
