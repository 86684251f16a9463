import { pickBy } from 'es-toolkit';
import { all, refuseIfAny } from '../base/errors.js';
import type { Finding } from '../base/finding.js';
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
import { describeOmissions, guardHistory, sparingVolumes } from '../history/guards.js';
import { warnUnrecorded } from '../history/installed.js';
import { partOfRun } from '../history/parts.js';
import { readUser, UNRECORDED } from '../history/recording.js';
import { type History, readHistory } from '../history/store.js';
import type { Api } from '../kube/client/api.js';
import { knownResource } from '../kube/kinds.js';
import { type KubeObject, refOf } from '../kube/objects.js';
import type { ReadStack } from '../stack/build.js';
import type { Situation } from '../stack/situation.js';
import { listUpdaters } from '../stack/updaters/recognise.js';
import { assess, type Purpose } from './assess.js';
import type { StackRequest } from './request.js';
import { type Ground, readGround, readStack, retiringIn } from './wanted.js';

/** What a deploy reads along with its lock. `history` is absent if the user may not read it. */
export interface Start extends Ground {
  readonly history?: History;
  readonly user: string;
}

export interface Approved {
  readonly situation: Situation;
  readonly past: Past;
}

function readHistoryFor({ api, recorder }: Run, purpose: Purpose): Promise<History | undefined> {
  const consequence =
    purpose === 'deploy' ? UNRECORDED : 'The installed config was not compared with this one';
  return readHistory(api).catch(warnUnrecorded(recorder, consequence));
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
    readHistoryFor(run, purpose),
    purpose === 'deploy' ? readUser(run.api) : '',
  ]);
  if (request.likely) readAhead(run.api, request.likely);
  const [ground, history, user] = await reading;
  if (!history || history.revisions.at(-1)?.outcome === 'pending') given.api.ahead.forget();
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
          pools: component.updater && request.pools,
        },
      ];
    }),
  );
  const read = (history?: History) => readPast(run.api, history, parts, retiringIn(request, start, stack));
  const [past, now] = await all([
    read(start.history),
    purpose === 'deploy' && start.history ? readHistoryFor(run, purpose) : start.history,
  ]);
  return now?.live?.metadata.resourceVersion === start.history?.live?.metadata.resourceVersion
    ? past
    : read(now);
}

/** Refuses a protected or outdated config, and warns of what a run resets by leaving it out. */
function checkPast(
  { recorder }: Run,
  { provenance, spec, restoring }: StackRequest,
  past: Past,
  changeSet: ChangeSet,
  purpose: Purpose,
): Finding[] {
  const current = currentOf(past.history?.revisions ?? []);
  const isThere = (name: string) =>
    changeSet.inventories.some((each) => each.component === name && isInstalled(each));
  const isWritten = (name: string) =>
    changeSet.changes.some((each) => each.waitable.component === name && writes(each));
  const replaced = [...past.entries].flatMap(([name, entry]) =>
    entry.old && (!entry.implied || isWritten(name)) && isThere(name)
      ? [{ name, old: entry.old, now: withRemains(name, entry, changeSet) }]
      : [],
  );
  const old = new Map([...replaced.map((each) => [each.name, each.old] as const), ...past.retired]);
  const refusals = purpose === 'diff' ? [] : guardHistory(provenance, current, old, spec.protect);
  const parts = [...past.entries.values()].map(({ part }) => part);
  const wholeRun = {
    settings: Object.fromEntries(parts.flatMap(({ settings }) => Object.entries(settings))),
    extras: parts.flatMap(({ extras }) => extras),
    objects: [],
  };
  const omissions =
    current &&
    !restoring &&
    describeOmissions(provenance, current.revision, [
      // A pool that changes its updater moves to another component's part.
      ...replaced.map(
        ({ old: before, now }) =>
          [
            before,
            {
              ...now,
              settings: {
                ...pickBy(wholeRun.settings, (_value, path) => !!poolOfSetting(path)),
                ...now.settings,
              },
            },
          ] as const,
      ),
      ...[...past.retired.values()].map((part) => [part, wholeRun] as const),
    ]);
  if (omissions && refusals.length === 0) recorder.warn(omissions);
  return refusals;
}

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
  const [{ situation, refusals, advice }, past] = await all([
    assess(run, request, start, stack, purpose),
    first?.past ?? pastOf(run, request, start, stack, purpose),
  ]).finally(() => run.api.ahead.forget());
  const { changes, refused, prune } = situation.changeSet;
  const targets = sparingVolumes(prune, request.provenance, currentOf(past.history?.revisions ?? []));
  const changeSet = { ...situation.changeSet, prune: { ...prune, targets } };
  layOut(recorder, changes, targets);
  for (const { waitable } of refused) recorder.record(waitable.component, waitable.object, 'failed');
  refuseIfAny([...(first ? [] : checkPast(run, request, past, changeSet, purpose)), ...refusals]);
  // With --wait, the rollout itself reports a DaemonSet that has no nodes.
  const told = purpose === 'deploy' && request.options.wait.enabled;
  for (const { subject, message, hint } of advice)
    if (subject !== 'placement' || !told) recorder.warn(`${message} ${hint}`);
  return { situation: { ...situation, changeSet }, past };
}
