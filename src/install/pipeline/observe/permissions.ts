import type { Finding } from '../../../base/finding.js';
import { writes } from '../../../engine/plan/change.js';
import { checkPermissions } from '../../../engine/plan/permissions.js';
import type { Api } from '../../../kube/client/api.js';
import { isForbidden } from '../../../kube/client/errors.js';
import type { ReadStack } from '../../../stack/build.js';
import { deployNeeds, readNeeds, removalNeeds } from '../../../stack/rights/permissions.js';
import { topologySteps } from '../plans.js';
import type { StackChange } from '../stack-change.js';
import { cleanUpNeeds } from '../../updaters/clean-up.js';
import type { ChangeRequest, Purpose } from '../request.js';
import { usualObjects } from './objects.js';
import type { Records } from './records.js';

/**
 * Asks the server which of a run's rights the user lacks, and lists them in one finding. Without a `stackChange`,
 * as when the reads for it were forbidden, it asks about all that the run might need.
 */
export async function readMissingPermissions(
  api: Api,
  request: ChangeRequest,
  { records, desired, purpose }: { records: Records; desired: ReadStack; purpose: Purpose },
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
      (changeSet?.givenUp ?? changeSet?.prune.targets)?.map(({ live }) => live) ?? usualObjects(named);
    const needs = [...removalNeeds(options, narrowed, leaving), ...cleanUp];
    return checkPermissions(api, needs, options.orphan ? leaving : []);
  }
  const objects = desired.waitables.map(({ object }) => object);
  const reads = readNeeds(names, objects, spec);
  if (purpose === 'diff') return checkPermissions(api, reads);
  // What could not be compared may have to be written, so that one list names all that is missing.
  const unread =
    changeSet?.refused.filter(({ error }) => isForbidden(error)) ??
    desired.waitables.map((waitable) => ({ waitable }));
  const written = [...(changeSet?.changes ?? []).filter(writes), ...unread].map(
    ({ waitable }) => waitable.object,
  );
  return checkPermissions(
    api,
    [...reads, ...deployNeeds(options, names, objects, changeSet), ...cleanUp],
    written,
    objects,
  );
}
