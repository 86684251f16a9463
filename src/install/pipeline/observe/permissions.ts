import type { Finding } from '../../../base/finding.js';
import type { ChangeSet } from '../../../engine/plan/change-set.js';
import { writes } from '../../../engine/plan/change.js';
import { movedWorkloads } from '../../../engine/plan/moves.js';
import { checkPermissions, type Need, need } from '../../../engine/plan/permissions.js';
import { rightsInUse } from '../../../engine/plan/rights-in-use.js';
import type { Api } from '../../../kube/client/api.js';
import { isForbidden } from '../../../kube/client/errors.js';
import type { KubeObject } from '../../../kube/objects.js';
import type { StackWithExtras } from '../../../stack/build.js';
import { readNeeds, removalNeeds, type RightsInput, waitNeeds, writeNeeds } from '../../../stack/rights.js';
import { routingWrites } from '../../schedulers/routing-steps.js';
import { cleanUpNeeds } from '../../updaters/clean-up.js';
import { postponementIn, topologySteps } from '../plans.js';
import type { ChangeRequest, Purpose } from '../request.js';
import type { StackChange } from '../stack-change.js';
import { usualObjects } from './objects.js';
import type { Records } from './records.js';

/** The rights for a deploy's own writes and waits. Without a change set, it returns every right that may be needed. */
function changeNeeds(
  { options, components, objects }: RightsInput,
  changeSet: ChangeSet | undefined,
): Need[] {
  const { canary } = options.deploy;
  const mayUndo = options.deploy.atomic || (!!changeSet && movedWorkloads(changeSet).length > 0);
  const mustWait =
    changeSet &&
    [
      rightsInUse(changeSet).workloads,
      routingWrites(changeSet),
      postponementIn(changeSet, options).blockers,
    ].some(({ length }) => length > 0);
  const waits = options.wait.enabled || mayUndo || canary !== undefined || mustWait;
  const verbs = {
    create: mayUndo ? 'create patch delete' : 'create patch',
    update: 'patch',
    adopt: 'patch',
    recreate: 'create patch delete',
    none: 'get',
    borrow: 'get',
    finished: 'get',
  };
  return [
    ...writeNeeds(components, uncompared(objects, changeSet)),
    ...(changeSet?.changes ?? []).map(({ verb, manifest }) => need(verbs[verb], manifest)),
    ...(changeSet?.prune.targets ?? []).map(({ live }) => need('delete', live)),
    ...(waits ? waitNeeds(objects, !!canary) : []),
  ];
}

/**
 * The objects that the user may not read or dry-run, or all objects if there is no change set. The run may have to
 * write them, so the rights to write them are checked too.
 */
function uncompared(objects: readonly KubeObject[], changeSet: ChangeSet | undefined): readonly KubeObject[] {
  return (
    changeSet?.refused.filter(({ error }) => isForbidden(error)).map(({ waitable }) => waitable.object) ??
    objects
  );
}

/**
 * Asks the server which of a run's rights the user lacks, and lists them in one finding. Without a `stackChange`,
 * as when the reads for it were forbidden, it asks about all that the run might need.
 */
export async function readMissingPermissions(
  api: Api,
  request: ChangeRequest,
  { records, desired, purpose }: { records: Records; desired: StackWithExtras; purpose: Purpose },
  stackChange?: StackChange,
): Promise<Finding[]> {
  if (records.admin) return [];
  const { spec, options, named, removing } = request;
  const changeSet = stackChange?.changeSet;
  const names = records.components.map(({ name }) => name);
  const cleanUp = stackChange
    ? cleanUpNeeds(topologySteps(stackChange, options, removing !== undefined))
    : [];
  if (removing) {
    const narrowed = changeSet?.inventories.map(({ component }) => component) ?? names;
    const leaving =
      (changeSet?.toOrphan ?? changeSet?.prune.targets)?.map(({ live }) => live) ?? usualObjects(named);
    const needs = [...removalNeeds({ spec, options, components: narrowed, objects: leaving }), ...cleanUp];
    return checkPermissions(api, needs, options.orphan ? leaving : []);
  }
  const objects = desired.waitables.map(({ object }) => object);
  const input = { spec, options, components: names, objects };
  const reads = readNeeds(input);
  if (purpose === 'diff') return checkPermissions(api, reads);
  const changed = (changeSet?.changes ?? []).filter(writes).map(({ waitable }) => waitable.object);
  const needs = [...reads, ...changeNeeds(input, changeSet), ...cleanUp];
  return checkPermissions(api, needs, [...changed, ...uncompared(objects, changeSet)], objects);
}
