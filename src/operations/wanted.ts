import { uniqBy } from 'es-toolkit';
import { all } from '../base/errors.js';
import { known, valueOr } from '../base/fact.js';
import { placementOf } from '../components/parts/pool.js';
import { type Component, UPDATERS } from '../components/registry.js';
import { hasPools, poolsOf, type Site, sitesOf } from '../config/pools.js';
import type { Spec } from '../config/spec.js';
import { arrange, type Waitable } from '../engine/plan/order.js';
import { checkPermissions, isAdmin } from '../engine/plan/permissions.js';
import type { Run } from '../engine/recorder.js';
import { type Inventory, readInventory } from '../engine/state/inventory.js';
import type { Part } from '../history/format.js';
import { maskedKeys, unmasked } from '../history/masking.js';
import type { Api } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import { DAEMON_SET, is } from '../kube/kinds.js';
import { isTerminating, keyOf, refOf } from '../kube/objects.js';
import { runsDaemon } from '../kube/placement.js';
import { type Facts, readFacts } from '../platform/facts.js';
import { buildStack, isFor, type ReadStack, type Stack } from '../stack/build.js';
import { assignExtras, scopeExtras } from '../stack/customise/extras.js';
import { KUBELET_NEEDS } from '../stack/guards/permissions.js';
import { dependenciesOf, lacksUpdater, withDependencies } from '../stack/selection.js';
import { readPolicies } from '../stack/updaters/policies.js';
import { isUpdater, listUpdaters } from '../stack/updaters/recognise.js';
import type { StackRequest } from './request.js';

/** What a run reads once, before it looks at its own objects. */
export interface Ground {
  readonly facts: Facts;
  readonly admin: boolean;
  /** Those that are named, and their dependencies. */
  readonly components: readonly Component[];
  /** If the run has an updater: the inventories of those that it has not. */
  readonly otherUpdaters: readonly Inventory[];
}

export async function readGround(api: Api, { spec, named, restoring }: StackRequest): Promise<Ground> {
  const withScheduler = named.some(({ name }) => name === 'scheduler');
  const most = withDependencies(named, spec, true);
  const others = UPDATERS.filter(
    ({ name }) => most.some(({ updater }) => updater) && !most.some((each) => each.name === name),
  );
  const [facts, admin, updaters, inventories] = await all([
    readFacts(api, spec, withScheduler ? spec.scheduler.namespace : undefined),
    isAdmin(api),
    lacksUpdater(named, spec) ? listUpdaters(api) : [],
    all(others.map(({ name }) => readInventory(api, name, true).catch(when([403], [])))),
  ]);
  return {
    facts,
    admin,
    otherUpdaters: inventories.flat(),
    components: restoring ? named : withDependencies(named, spec, updaters.every(isTerminating)),
  };
}

/** The pools, or the whole updaters, that must be told their kubelets' policy. */
export function askingSites(
  { spec, pools, restoring }: StackRequest,
  { components, facts }: Pick<Ground, 'components' | 'facts'>,
): Site[] {
  return restoring
    ? []
    : components.flatMap((each) =>
        sitesOf(spec, each, pools).filter((site) => each.asksKubelets?.({ ...site, facts })),
      );
}

async function build(run: Run, request: StackRequest, ground: Ground): Promise<ReadStack> {
  const [{ api, recorder }, { spec, pools }, { components, facts }] = [run, request, ground];
  const extras = assignExtras(spec, components, recorder.warn);
  api.discovery.expect(extras.map(({ object }) => object));
  const asking = askingSites(request, ground);
  // Without the rights there is nobody to ask, and the run is refused with all that it lacks.
  const asks =
    asking.length > 0 &&
    facts.nodes.known &&
    (ground.admin || (await checkPermissions(api, KUBELET_NEEDS)).length === 0);
  // A pool that has no node yet is told the commonest policy of the others.
  const placements = asking.map(placementOf);
  const empty =
    hasPools(spec) &&
    !valueOr(facts.nodes, []).some((node) => placements.some((each) => runsDaemon(each, node)));
  const [policies, served] = await all([
    asks
      ? readPolicies(run, empty ? [{ tolerations: [{ operator: 'Exists' }] }] : placements, facts.nodes.value)
      : [],
    all(extras.map(({ object }) => api.discovery.require(api, object))),
  ]);
  const scoped = scopeExtras(extras, spec, served);
  const stack = buildStack(spec, components, { ...facts, policies: known(policies) }, scoped, recorder.warn);
  return { ...stack, waitables: stack.waitables.filter(({ object }) => isFor(pools, object)), extras };
}

/** A revision's own objects, so that a rollback gives the same images whichever tasd runs it. */
function restored(
  api: Api,
  spec: Spec,
  components: readonly Component[],
  parts: ReadonlyMap<string, Part>,
): ReadStack {
  const entries = components.flatMap(({ name }) => parts.get(name)?.objects ?? []);
  const extras = components.flatMap(({ name }) =>
    (parts.get(name)?.extras ?? []).map((object) => ({ component: name, object })),
  );
  api.discovery.expect(extras.map(({ object }) => object));
  const dependencies = new Map(components.map((each) => [each.name as string, dependenciesOf(each, spec)]));
  return {
    waitables: arrange(
      uniqBy(entries, ({ object }) => keyOf(object)),
      dependencies,
    ),
    assumptions: [],
    extras,
  };
}

/** The objects that a run wants, with the live values in place of any masks. */
export async function readStack(run: Run, request: StackRequest, ground: Ground): Promise<ReadStack> {
  const { spec, restoring } = request;
  const stack = restoring
    ? restored(run.api, spec, ground.components, restoring.parts)
    : await build(run, request, ground);
  const fill = async ({ object, ...rest }: Waitable) => ({
    ...rest,
    object: maskedKeys(object).length > 0 ? unmasked(object, await run.api.get(refOf(object))) : object,
  });
  return { ...stack, waitables: await all(stack.waitables.map(fill)) };
}

/** An install without pools always has a DaemonSet of the updater's plain name. */
function listsPools({ component, content }: Inventory): boolean {
  const appName = UPDATERS.find(({ name }) => name === component)?.appName ?? '';
  const names = content.members.filter((ref) => is(ref, DAEMON_SET)).map(({ name }) => name);
  return !names.includes(appName) && names.some((name) => name.startsWith(`${appName}-`));
}

/** The components that go altogether: an updater that is replaced, or whose last pool is dropped. */
export function retiringIn(
  { spec, options, restoring, pools, everyUpdater }: StackRequest,
  { components, otherUpdaters }: Ground,
  stack: Stack,
): readonly string[] {
  if (restoring) return restoring.retiring;
  if (pools || !stack.waitables.some(({ object }) => isUpdater(object))) return [];
  const dropped = everyUpdater ? otherUpdaters.filter(listsPools).map(({ component }) => component) : [];
  return UPDATERS.map(({ name }) => name)
    .filter((name) => !components.some((each) => each.name === name) && poolsOf(spec, name).length === 0)
    .filter((name) => options.deploy.replaceUpdater || dropped.includes(name));
}
