import { uniqBy } from 'es-toolkit';
import { all } from '../base/errors.js';
import { known } from '../base/fact.js';
import { type Component, UPDATERS } from '../components/registry.js';
import type { Spec } from '../config/spec.js';
import { arrange, type Waitable } from '../engine/plan/order.js';
import { isAdmin } from '../engine/plan/permissions.js';
import type { Run } from '../engine/recorder.js';
import type { Part } from '../history/format.js';
import { maskedKeys, unmasked } from '../history/masking.js';
import type { Api } from '../kube/client/api.js';
import { isTerminating, keyOf, refOf } from '../kube/objects.js';
import { type Facts, readFacts } from '../platform/facts.js';
import type { WorkloadSettings } from '../settings/component.js';
import { buildStack, type ReadStack, type Stack } from '../stack/build.js';
import { assignExtras, scopeExtras } from '../stack/customise/extras.js';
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
}

export async function readGround(api: Api, { spec, named, restoring }: StackRequest): Promise<Ground> {
  const withScheduler = named.some(({ name }) => name === 'scheduler');
  const [facts, admin, updaters] = await all([
    readFacts(api, spec, withScheduler ? spec.scheduler.namespace : undefined),
    isAdmin(api),
    lacksUpdater(named, spec) ? listUpdaters(api) : [],
  ]);
  return {
    facts,
    admin,
    components: restoring ? named : withDependencies(named, spec, updaters.every(isTerminating)),
  };
}

async function build(run: Run, spec: Spec, { components, facts }: Ground): Promise<ReadStack> {
  const { api, recorder } = run;
  const extras = assignExtras(spec, components, recorder.warn);
  api.discovery.expect(extras.map(({ object }) => object));
  const asking = components.find((each) =>
    each.asksKubelets?.({ settings: spec[each.name], shared: spec, facts }),
  );
  // Without the right to list nodes there is nobody to ask, and the run is refused for that.
  const asks = asking && facts.nodes.known;
  const [policies, served] = await all([
    asks ? readPolicies(run, spec[asking.name] as WorkloadSettings, facts.nodes.value) : [],
    all(extras.map(({ object }) => api.discovery.require(api, object))),
  ]);
  const scoped = scopeExtras(extras, spec, served);
  return {
    ...buildStack(spec, components, { ...facts, policies: known(policies) }, scoped, recorder.warn),
    extras,
  };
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
export async function readStack(
  run: Run,
  { spec, restoring }: StackRequest,
  ground: Ground,
): Promise<ReadStack> {
  const stack = restoring
    ? restored(run.api, spec, ground.components, restoring.parts)
    : await build(run, spec, ground);
  const fill = async ({ object, ...rest }: Waitable) => ({
    ...rest,
    object: maskedKeys(object).length > 0 ? unmasked(object, await run.api.get(refOf(object))) : object,
  });
  return { ...stack, waitables: await all(stack.waitables.map(fill)) };
}

/** The components that go altogether. */
export function retiringIn(
  { options, restoring }: StackRequest,
  { components }: Ground,
  stack: Stack,
): readonly string[] {
  const swaps = options.deploy.replaceUpdater && stack.waitables.some(({ object }) => isUpdater(object));
  const others = UPDATERS.map(({ name }) => name).filter(
    (name) => !components.some((each) => each.name === name),
  );
  return restoring?.retiring ?? (swaps ? others : []);
}
