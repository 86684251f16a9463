import { omit, partition } from 'es-toolkit';
import { all } from '../base/errors.js';
import { poolOf } from '../components/parts/pool.js';
import { DEFAULT_CONFIG } from '../config/config.js';
import type { RunOptions } from '../config/spec.js';
import type { Removal } from '../engine/plan/change-set.js';
import type { Target } from '../engine/plan/gate.js';
import { type Plan, planOf } from '../engine/plan/plan.js';
import type { FoundRemoval } from '../engine/plan/removal.js';
import { deleteSteps, recordStep } from '../engine/plan/steps.js';
import type { Run } from '../engine/recorder.js';
import type { Inventory } from '../engine/state/inventory.js';
import { currentOf } from '../history/format.js';
import { readParts } from '../history/installed.js';
import { declaredBy, describeChanges, fewOf, withoutPools } from '../history/parts.js';
import { readUser, Recording } from '../history/recording.js';
import { readHistory } from '../history/store.js';
import { DAEMON_SET, is } from '../kube/kinds.js';
import { listNodes } from '../kube/nodes.js';
import { keyOf, refOf } from '../kube/objects.js';
import { reasonToKeep } from '../stack/guards/contents.js';
import { planRemoval } from '../stack/plans.js';
import { isUpdater, listUpdaters } from '../stack/updaters/recognise.js';
import { updatersAfter } from '../stack/updaters/transition.js';
import { vacatedNodes, vacateSteps, vacating } from '../stack/updaters/vacated.js';

/** The revision without the pools, so that "config get" agrees with the cluster and a rollback brings them back. */
async function recordingWithout(
  { api }: Run,
  { staying, ending }: PoolRemoval,
  pools: readonly string[],
): Promise<Recording | undefined> {
  const [history, user] = await all([readHistory(api), readUser(api)]);
  const current = currentOf(history.revisions);
  if (!current) return undefined;
  const parts = await readParts(api, current, true);
  const entries = [...staying, ...ending].flatMap(({ component }) => {
    const old = parts.get(component);
    const part = old && withoutPools(old, pools);
    const changes = part ? describeChanges(component, old, part) : [];
    return part && changes.length > 0
      ? { component, part, changes, fromFile: !!current.parts[component]?.fromFile }
      : [];
  });
  const ended = ending.map(({ component }) => component);
  const draft = {
    parts: omit(current.parts, ended),
    unrecorded: current.unrecorded,
    fresh: new Map(
      entries
        .filter(({ component }) => !ended.includes(component))
        .map(({ component, part, fromFile }) => [component, { part, fromFile }]),
    ),
    changes: fewOf(entries.flatMap(({ changes }) => changes)),
    isNew: entries.length > 0,
    coversCurrent: pools.some((pool) =>
      current.changes.some((change) => change.startsWith(`pool ${pool} dropped`)),
    ),
  };
  const keep = Number(declaredBy(parts).settings['history.keep'] ?? DEFAULT_CONFIG.history.keep);
  return new Recording(history, draft, { user, keep });
}

/** A removal of some pools. An updater goes altogether with its last one. */
export interface PoolRemoval extends Removal {
  /** The inventories of the updaters that stay, without what is already gone of those pools. */
  readonly staying: readonly Inventory[];
  /** The components of which someone has deleted a chosen pool's DaemonSet. */
  readonly bereft: readonly string[];
}

export function narrowToPools(
  { targets, kept, ending, absent }: Removal & Pick<FoundRemoval, 'absent'>,
  pools: readonly string[],
): PoolRemoval {
  const isChosen = ({ live }: Target) => pools.includes(poolOf(live) ?? '');
  const gone = absent.filter(({ ref }) => pools.some((pool) => ref.name.endsWith(`-${pool}`)));
  const concerned = ending.filter(
    ({ component, content }) =>
      content.removing === true ||
      content.vacated !== undefined ||
      [...targets.filter(isChosen), ...gone].some((each) => each.component === component),
  );
  const [staying, ended] = partition(concerned, ({ component }) =>
    targets.some((each) => each.component === component && isUpdater(each.live) && !isChosen(each)),
  );
  const leaving = new Set(
    [...gone.map(({ ref }) => ref), ...targets.filter(isChosen).map(({ live }) => live)].map(keyOf),
  );
  return {
    targets: targets.filter(
      (each) => isChosen(each) || ended.some(({ component }) => component === each.component),
    ),
    kept: kept.filter(
      (each) => isChosen(each) || ended.some(({ component }) => component === each.component),
    ),
    ending: ended,
    bereft: gone.filter(({ ref }) => is(ref, DAEMON_SET)).map(({ component }) => component),
    staying: staying.map((each) => ({
      ...each,
      content: { ...each.content, members: each.content.members.filter((ref) => !leaving.has(keyOf(ref))) },
    })),
  };
}

/** The plan, and the revision that it begins with. */
export async function planPoolRemoval(
  run: Run,
  removal: PoolRemoval,
  pools: readonly string[],
  options: RunOptions,
): Promise<{ plan: Plan; recording?: Recording }> {
  const { targets, ending, staying } = removal;
  const [nodes, updaters, recording] = await all([
    listNodes(run.api),
    listUpdaters(run.api),
    recordingWithout(run, removal, pools),
  ]);
  const after = updatersAfter([], targets, updaters);
  const steps = staying.flatMap((stored) => {
    const own = targets.filter(({ component }) => component === stored.component);
    const known = removal.bereft.includes(stored.component)
      ? undefined
      : own.map(({ live }) => live).filter(isUpdater);
    const lost = options.remove.keepTopology ? [] : vacatedNodes(known, after, nodes);
    const inventory = vacating(stored, lost);
    const { content } = inventory;
    return [
      recordStep('record intent', inventory, {
        ...content,
        members: [...content.members, ...own.map(({ live }) => refOf(live))],
      }),
      ...deleteSteps(own, reasonToKeep, options.wait.enabled),
      ...vacateSteps(inventory, { nodes, updaters }, after),
      recordStep(
        'record result',
        inventory,
        { ...content, vacated: undefined },
        { leaving: own, ends: false },
      ),
    ];
  });
  const whole = targets.filter(({ component }) => !staying.some((each) => each.component === component));
  return {
    plan: planOf([
      recording?.steps ?? [],
      steps,
      planRemoval({ targets: whole, kept: removal.kept, ending }, options).steps,
    ]),
    recording,
  };
}
