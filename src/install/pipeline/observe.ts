import { uniq, uniqBy } from 'es-toolkit';
import { all } from '../../base/errors.js';
import { known, valueOr } from '../../base/fact.js';
import type { Member } from '../../engine/plan/comparison.js';
import { listingMissing } from '../../engine/plan/permissions.js';
import type { Api } from '../../kube/client/api.js';
import { keyOf, refOf } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import type { StackWithExtras } from '../../stack/build.js';
import { isUpdaterMember } from '../../stack/updaters/pool-members.js';
import { isUpdater } from '../../stack/updaters/recognise.js';
import type { Part } from '../revisions/format.js';
import { resumesCanary } from '../updaters/canary.js';
import { stackChangeOf } from './change-set.js';
import type { ClusterState } from './cluster-state.js';
import { declaredParts, remainingParts } from './desired.js';
import { otherUpdaters, readDeletionFacts, readEffects } from './observe/effects.js';
import { readDesired, readStamped } from './observe/inputs.js';
import { readDeployed, readRemovable, readStoredParts } from './observe/objects.js';
import { readMissingPermissions } from './observe/permissions.js';
import type { Records } from './observe/records.js';
import type { ChangeRequest, Purpose, Stages } from './request.js';
import { movedExtras } from './revision.js';
import { componentsIn, deployScope, removalScope, scopeOf } from './scope.js';
import type { StackChange } from './stack-change.js';

type Objects = Pick<ClusterState, 'scope' | 'declared' | 'stored' | 'comparison'>;

/**
 * Whether the installed config enabled routing, and this run's config for the whole stack does not. It reads the stored
 * setting, since routing may also be installed because it was deployed by name.
 */
async function wasRoutingEnabled(
  api: Api,
  { spec, provenance, everyUpdater }: ChangeRequest,
  { history }: Records,
): Promise<boolean> {
  if (spec.routing.enabled || !(provenance.fromFile || provenance.resets) || !everyUpdater) return false;
  const parts = await readStoredParts(api, history, ['routing']);
  return parts.known && parts.value.get('routing')?.settings['routing.enabled'] === true;
}

/** Step 3 for a deploy or a rollback. The scope is worked out first, and then the objects in it are read. */
async function readForDeploy(
  run: Run,
  request: ChangeRequest,
  records: Records,
  desired: StackWithExtras,
  purpose: Purpose,
): Promise<Objects> {
  const { components, inventories, history } = records;
  const scope = deployScope(
    request,
    components.map(({ name }) => name),
    [...inventories.values()].filter((each) => each !== undefined),
    await wasRoutingEnabled(run.api, request, records),
  );
  const declared = history.known
    ? declaredParts(request, components, desired, scope)
    : new Map<string, Part>();
  const [comparison, stored] = await all([
    readStamped(run.api, request, records, desired).then((wanted) =>
      readDeployed(run, request, scope, wanted, purpose),
    ),
    readStoredParts(run.api, history, componentsIn(scope), declared),
  ]);
  return { scope, declared, stored, comparison };
}

/**
 * Step 3 for a removal. The scope is worked out last, since the inventories and stored parts say which updaters serve
 * the pools to remove.
 */
async function readForRemoval(
  run: Run,
  request: ChangeRequest,
  { history }: Records,
  { waitables }: StackWithExtras,
  purpose: Purpose,
): Promise<Objects> {
  const updaters = request.pools ? request.named.map(({ name }) => name) : [];
  const implied = uniq(waitables.map(({ component }) => component));
  const [removable, { changes, refused, inventories }, stored] = await all([
    readRemovable(run, request),
    readDeployed(run, request, scopeOf({ implied }), waitables, purpose),
    readStoredParts(run.api, history, updaters),
  ]);
  const parts = valueOr(stored, new Map());
  const scope = scopeOf({ ...removalScope(request, removable.inventories, parts), implied });
  const comparison = {
    ...removable,
    changes,
    refused,
    inventories: [...inventories, ...removable.inventories],
  };
  return { scope, declared: remainingParts(scope, parts), stored, comparison };
}

/** The updaters' DaemonSets that the records list and the cluster does not have. */
function missingMembers(records: Records, { comparison, stored, scope }: Objects): Member[] {
  if (!records.updaters.known) return [];
  const present = new Set(records.updaters.value.map(keyOf));
  const listed = [...comparison.inventories, ...otherUpdaters(records, comparison)].flatMap(
    ({ component, content }) => content.members.map((ref) => ({ component, ref })),
  );
  // If someone has deleted the inventory too, only the stored part still lists the DaemonSets of the other pools.
  const ofOtherPools = [...(stored.known ? stored.value.values() : [])]
    .flatMap((part) => part?.objects ?? [])
    .map(({ component, object }) => ({ component, ref: refOf(object) }))
    .filter((member) => !scope.includes(member));
  return uniqBy([...listed, ...ofOtherPools], ({ ref }) => keyOf(ref)).filter(
    (member) => isUpdaterMember(member) && !present.has(keyOf(member.ref)),
  );
}

/**
 * Reads the further stored parts that step 3 has shown to be needed. They belong to the components that lose an extra
 * to another component, or whose DaemonSet is missing.
 */
async function readMoreParts(api: Api, records: Records, objects: Objects) {
  const { stored, comparison } = objects;
  const missing = missingMembers(records, objects);
  const names = uniq([...missing, ...movedExtras(comparison.changes)].map(({ component }) => component));
  const unread = names.filter((name) => stored.known && !stored.value.has(name));
  const more = await readStoredParts(api, records.history, unread);
  const parts = new Map([...valueOr(stored, new Map()), ...valueOr(more, new Map())]);
  const missingUpdaters = missing.map(({ component, ref }) => {
    const objects = parts.get(component)?.objects.map(({ object }) => object) ?? [];
    return { ref, recorded: objects.filter(isUpdater).find((object) => keyOf(object) === keyOf(ref)) };
  });
  return { stored: !stored.known ? stored : more.known ? known(parts) : more, missingUpdaters };
}

async function readSteps(
  run: Run,
  request: ChangeRequest,
  records: Records,
  { purpose, done }: Stages,
): Promise<ClusterState> {
  const { api } = run;
  const desired = await readDesired(run, request, records);
  const missing = (stackChange?: StackChange) =>
    readMissingPermissions(api, request, { records, desired, purpose }, stackChange);
  const objects = await (
    request.removing
      ? readForRemoval(run, request, records, desired, purpose)
      : readForDeploy(run, request, records, desired, purpose)
  ).catch(listingMissing(missing));

  const [deletionFacts, more] = await all([
    readDeletionFacts(api, request, records, objects),
    readMoreParts(api, records, objects),
  ]);
  const read = { ...records, desired, ...objects, ...deletionFacts, ...more };
  const stackChange = stackChangeOf(request, read);
  const triesCanary =
    !request.removing &&
    (!!request.options.deploy.canary || (!request.restoring && resumesCanary(stackChange.changeSet))) &&
    done.length === 0 &&
    (purpose === 'apply' || purpose === 'dry run');
  const [missingPermissions, effects] = await all([
    missing(stackChange),
    readEffects(run, request, records, stackChange, triesCanary).catch(
      listingMissing(() => missing(stackChange)),
    ),
  ]);
  return { ...read, ...effects, missingPermissions };
}

/**
 * Reads everything that `decide` needs, and writes nothing. Some reads depend on earlier reads, so there are four
 * steps:
 *
 * 1. `observe/records.ts`: the facts and tasd's records. The caller reads these while it takes the lock.
 * 2. `observe/inputs.ts`: what the desired objects need, such as the API resources of the extras.
 * 3. `observe/objects.ts`: the live objects, their dry runs, and the stored parts.
 * 4. `observe/effects.ts` and `observe/permissions.ts`: what the changes touch, and the rights that they need.
 */
export function observe(
  run: Run,
  request: ChangeRequest,
  records: Records,
  stages: Stages,
): Promise<ClusterState> {
  // Drop the answers that were read ahead. They would be stale once the run writes.
  return readSteps(run, request, records, stages).finally(() => run.api.ahead.forget());
}
