import { all } from '../../base/errors.js';
import { known, valueOf } from '../../base/fact.js';
import { placementOf } from '../../components/parts/pool.js';
import { hasPools } from '../../config/pools.js';
import type { Waitable } from '../../engine/plan/order.js';
import { checkPermissions } from '../../engine/plan/permissions.js';
import type { Run } from '../../engine/recorder.js';
import { maskedKeys, unmasked } from '../../history/masking.js';
import type { Api } from '../../kube/client/api.js';
import { refOf } from '../../kube/objects.js';
import { runsDaemon } from '../../kube/placement.js';
import type { Workload } from '../../kube/types.js';
import { cacheIsOn } from '../../settings/scheduler.js';
import type { ReadStack } from '../../stack/build.js';
import { assignExtras, refuseMovesFromRouting } from '../../stack/customise/extras.js';
import { KUBELET_NEEDS } from '../../stack/guards/permissions.js';
import { isScheduler, stampTopology } from '../../stack/schedulers/cache.js';
import { readPolicies } from '../../stack/updaters/policies.js';
import { fromRevision, fromSpec, NOTHING, sitesNeedingPolicy } from '../desired.js';
import type { ChangeRequest } from '../request.js';
import type { Records } from './records.js';

// Step 2 of observing: what the desired objects need from the cluster.

/** The kubelets' policies, where an updater must be told them. */
export async function readKubeletPolicies(
  run: Run,
  request: ChangeRequest,
  records: Pick<Records, 'facts' | 'components' | 'admin'>,
) {
  const { nodes } = records.facts;
  const placements = sitesNeedingPolicy(request, records).map(placementOf);
  if (placements.length === 0 || !nodes.known) return [];
  // Without the rights there is nobody to ask, and the run is refused with all that it lacks.
  if (!records.admin && (await checkPermissions(run.api, KUBELET_NEEDS)).length > 0) return [];
  // A pool that has no node yet is told the commonest policy of the others.
  const isEmpty =
    hasPools(request.spec) && !nodes.value.some((node) => placements.some((each) => runsDaemon(each, node)));
  return readPolicies(run, isEmpty ? [{ tolerations: [{ operator: 'Exists' }] }] : placements, nodes.value);
}

async function build(run: Run, request: ChangeRequest, records: Records): Promise<ReadStack> {
  const [{ api, recorder }, { spec, restoring }, { components }] = [run, request, records];
  const restored = restoring && fromRevision(spec, components, restoring.parts);
  const extras = restored?.extras ?? assignExtras(spec, components, recorder.warn);
  api.discovery.expect(extras.map(({ object }) => object));
  if (restored) return restored;
  refuseMovesFromRouting(spec, components, records.inventories.get('routing')?.content.members);
  const [policies, served] = await all([
    readKubeletPolicies(run, request, records),
    all(extras.map(({ object }) => api.discovery.require(api, object))),
  ]);
  const facts = { ...records.facts, policies: known(policies) };
  return fromSpec(request, components, { facts, extras, served }, recorder.warn);
}

/** The objects that a run wants. A Secret has its live values in place of any masks. */
export async function readDesired(run: Run, request: ChangeRequest, records: Records): Promise<ReadStack> {
  const stack = request.removing ? NOTHING : await build(run, request, records);
  const fill = async ({ object, ...rest }: Waitable) => ({
    ...rest,
    object: maskedKeys(object).length > 0 ? unmasked(object, await run.api.get(refOf(object))) : object,
  });
  return { ...stack, waitables: await all(stack.waitables.map(fill)) };
}

/** The same objects, with a caching scheduler marked by the newest NodeResourceTopology. No revision has that mark. */
export function readStamped(
  api: Api,
  { spec }: ChangeRequest,
  { topologies }: Records,
  { waitables }: ReadStack,
): Promise<Waitable[]> {
  const stamp = async ({ object, ...rest }: Waitable) => ({
    ...rest,
    object:
      cacheIsOn(spec.scheduler) && isScheduler(object)
        ? stampTopology(object, await api.get<Workload>(refOf(object)), valueOf(topologies))
        : object,
  });
  return all(waitables.map(stamp));
}
