import { uniqueBy } from '../../base/data.js';
import { all, failure } from '../../base/problem.js';
import { ApiError, hasCode, when } from '../../kube/client/errors.js';
import { is, NAMESPACE, SYSTEM_NAMESPACE } from '../../kube/kinds.js';
import { describe, isTerminating, keyOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import type { Removal, Run, Target, Waitable } from '../model.js';
import { Inventory } from '../state/inventory.js';
import { claimantOf, ownerOf } from '../state/ownership.js';
import { awaitGone } from '../wait/gone.js';
import { judge, type Policy, type Step } from './change.js';
import { byStage, contains } from './order.js';

export interface Intent {
  readonly components: readonly string[];
  /** Those among them that only come along, of which nothing is pruned. */
  readonly implied: readonly string[];
  readonly waitables: readonly Waitable[];
  /** Components that go altogether. */
  readonly retiring: readonly string[];
  /** What an adopted install leaves behind. */
  readonly leftovers: readonly Target[];
  readonly policy: Policy;
  /** Nothing will be written, so ask the server about new objects too, and wait for nothing. */
  readonly preview: boolean;
}

export interface Plan extends Pick<Intent, 'policy' | 'implied'> {
  readonly steps: readonly Step[];
  readonly refused: readonly { readonly waitable: Waitable; readonly error: unknown }[];
  readonly prune: Removal;
  readonly inventories: readonly Inventory[];
}

/** Reads a member of an inventory, in another API version if the cluster has dropped the recorded one. */
export async function readMember({ api }: Pick<Run, 'api'>, member: Ref): Promise<KubeObject | undefined> {
  const resource = await api.discovery.findInAnyVersion(api, member);
  return resource && api.get({ ...member, apiVersion: resource.apiVersion });
}

/** Has the server check an object that does not exist yet. */
async function previewCreation({ api }: Run, step: Step): Promise<Step> {
  try {
    return { ...step, result: await api.apply(step.manifest, { over: null, dryRun: true }) };
  } catch (error) {
    if (!hasCode(error, 404, 409) && !(error instanceof ApiError && error.hasCause('NamespaceTerminating')))
      throw error;
  }
  // Its namespace, role or CRD is only planned. Another namespace can still tell whether it is well formed.
  if (step.waitable.custom && step.manifest.metadata.namespace) {
    const elsewhere = { ...step.manifest, metadata: { ...step.manifest.metadata, namespace: 'default' } };
    await api.apply(elsewhere, { over: null, dryRun: true }).catch((error: unknown) => {
      if (!(error instanceof ApiError)) throw error;
      const malformed =
        error.isSchemaError || (error.code === 422 && error.causes.some((cause) => cause.field));
      if (malformed) throw new ApiError(error.code, error.status, `create ${describe(step.manifest)}`);
    });
  }
  return { ...step, note: 'not validated, since what it needs does not exist yet' };
}

/** Refuses an object whose namespace neither exists nor is made by the run. */
async function requireNamespace({ api }: Run, object: KubeObject): Promise<void> {
  const { namespace: name } = object.metadata;
  if (!name || SYSTEM_NAMESPACE.test(name)) return;
  if (await api.get({ ...NAMESPACE, name }).catch(when([403], true))) return;
  throw failure(
    'NoSuchNamespace',
    `${describe(object)} cannot be created, since there is no namespace ${name}.`,
    'Correct the name, create the namespace, or give it as an extra.',
  );
}

/** Judges every wanted object. Whatever is terminating counts as absent. */
async function judgeAll(
  run: Run,
  { waitables, policy, preview }: Intent,
): Promise<Pick<Plan, 'steps' | 'refused'>> {
  const reads = new Map(waitables.map(({ object }) => [keyOf(object), run.api.get(refOf(object))]));
  const outcomes = await Promise.all(
    waitables.map(async (waitable) => {
      try {
        const live = await reads.get(keyOf(waitable.object));
        const containers = waitables.filter(({ object }) => contains(object, waitable.object));
        const doomed = (
          await Promise.all(containers.map(async ({ object }) => reads.get(keyOf(object))))
        ).some((container) => container && isTerminating(container));
        const step = await judge(run, waitable, doomed ? undefined : live, policy);
        if (step.verb === 'create' && !containers.some(({ object }) => is(object, NAMESPACE)))
          await requireNamespace(run, step.manifest);
        return step.verb === 'create' && (preview || waitable.custom)
          ? await previewCreation(run, step)
          : step;
      } catch (error) {
        return { waitable, error };
      }
    }),
  );
  run.api.signal.throwIfAborted();
  return {
    steps: outcomes.filter((outcome) => 'verb' in outcome),
    refused: outcomes.filter((outcome) => 'error' in outcome),
  };
}

/** The members that are no longer wanted and are still tasd's. */
async function findUnwanted(
  run: Run,
  inventories: readonly Inventory[],
  wanted: ReadonlySet<string>,
): Promise<Target[]> {
  const found = await all(
    inventories.flatMap(({ component, content }) =>
      content.members
        .filter((member) => !wanted.has(keyOf(member)))
        .map(async (member) => {
          const live = await readMember(run, member);
          return live && ownerOf(live) === component ? [{ component, live }] : [];
        }),
    ),
  );
  return found.flat();
}

/** Reads the cluster and decides everything that a deploy will do. It writes nothing. */
export async function planDeploy(run: Run, intent: Intent): Promise<Plan> {
  const wanted = new Set(intent.waitables.map(({ object }) => keyOf(object)));
  const readInventories = async () => {
    const inventories = await all(
      [...intent.components, ...intent.retiring].map((component) => Inventory.read(run.api, component)),
    );
    const named = inventories.filter(({ component }) => !intent.implied.includes(component));
    return { inventories, unwanted: await findUnwanted(run, named, wanted) };
  };
  const [{ steps, refused }, { inventories, unwanted }] = await all([
    judgeAll(run, intent),
    readInventories(),
  ]);

  const terminating = steps.flatMap(({ live }) => (live && isTerminating(live) ? [live] : []));
  if (terminating.length > 0 && refused.length === 0 && !intent.preview) {
    await awaitGone(run, terminating);
    return planDeploy(run, intent);
  }
  const leftovers = intent.leftovers.filter(
    ({ live }) => !wanted.has(keyOf(live)) && !ownerOf(live) && !claimantOf(live),
  );
  const targets = uniqueBy([...unwanted, ...leftovers], ({ live }) => keyOf(live)).sort((a, b) =>
    byStage(b.live, a.live),
  );
  const ending = inventories.filter(({ component, exists }) => exists && intent.retiring.includes(component));
  const { policy, implied } = intent;
  return { policy, implied, steps, refused, prune: { targets, ending }, inventories };
}
