import { partition } from 'es-toolkit';
import { all, messageOf } from '../../base/errors.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import {
  CRD,
  is,
  isPolicyBinding,
  isWebhookConfiguration,
  isWorkload,
  ROLE,
  ROLE_BINDING,
  runsPods,
} from '../../kube/kinds.js';
import { listNodes, namesOf } from '../../kube/nodes.js';
import { isTrue, keyOf, type KubeObject, refOf } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import type { Journal } from '../execute/journal.js';
import { type Content, type Inventory, readInventory } from '../state/inventory.js';
import { restoringManifest } from '../state/managed-fields.js';
import { awaitGone, awaitVacated } from '../wait/gone.js';
import { toWaitables } from '../waitable.js';
import { admissionStep, mayReplace, replacementsIn } from './admission.js';
import { holdersOf } from './allocations.js';
import { silentAmong } from './blocked.js';
import type { Change, Policy } from './change.js';
import { findOwned } from './comparison.js';
import { deleteAndAwaitSteps, deleteSteps, releaseSteps } from './delete-steps.js';
import { type Extension, extensionsIn, interceptsWrite, mayServe, namesWebhookOf } from './extensions.js';
import { consentsIn, readEmptyClaims, readGateFacts } from './gate-facts.js';
import { gate, type Gated, type Target } from './gate.js';
import type { GateFacts } from './losses.js';
import { type KeepRule, type Step, stepId } from './plan.js';
import { keepSteps, recordStep, refsOwnedBy } from './steps.js';

/** What tasd has read in order to undo a failed run. */
export interface Undo {
  /** The objects that the run created and that are still tasd's. */
  readonly created: Gated;
  /** The objects that the run changed or deleted, as they were before. */
  readonly restores: readonly { readonly component: string; readonly object: KubeObject }[];
  /** The current state of each object in `restores` that exists and is tasd's. */
  readonly present: readonly Target[];
  readonly gateFacts: GateFacts;
  /** The objects that the run has left as they were. A webhook's configuration and its Service may be among them. */
  readonly untouched?: readonly KubeObject[];
  /** Each inventory as it is now, with the content that it goes back to. */
  readonly inventories: readonly { readonly inventory: Inventory; readonly content: Content }[];
}

/** Reads what is needed to undo the changes in the journal. `before` has the inventories as the run found them. */
export async function readUndo(
  api: Api,
  journal: Journal,
  before: readonly Inventory[],
  policy: Policy,
): Promise<Undo> {
  const creations = journal.entries.filter((entry) => !entry.before);
  const made = new Set(creations.map(({ ref }) => keyOf(ref)));
  const restores = journal.entries.flatMap(({ component, before: object }) =>
    object ? { component, object } : [],
  );
  const read = async ({ component, content }: Inventory) => ({
    inventory: await readInventory(api, component),
    content: { ...content, members: content.members.filter((member) => !made.has(keyOf(member))) },
  });
  const changed = restores.map(({ component, object }) => ({ component, ref: refOf(object) }));
  const [created, present, inventories] = await all([
    findOwned(api, creations),
    findOwned(api, changed),
    all(before.map(read)),
  ]);
  const objects = created.map(({ live }) => live);
  // An object that the run recreated must be recreated once more.
  const uids = new Set(restores.map(({ object }) => object.metadata.uid));
  const recreated = present.map(({ live }) => live).filter(({ metadata }) => !uids.has(metadata.uid));
  const known = { ...consentsIn(policy), emptyClaims: await readEmptyClaims(api, objects) };
  const updates = present
    .filter(({ live }) => is(live, CRD))
    .flatMap(({ live }) =>
      restores
        .filter(({ object }) => keyOf(object) === keyOf(live))
        .map(({ object }) => [live, object] as const),
    );
  const gateFacts = await readGateFacts(api, objects, known, { recreated, updates });
  return { created: gate(created, gateFacts), restores, present, inventories, gateFacts };
}

/** A node that is down cannot confirm that its pod has ended, so only the other nodes are waited for. */
async function awaitStopped(run: Run, live: KubeObject): Promise<void> {
  if (!isWorkload(live)) return awaitGone(run, live);
  const nodes = await listNodes(run.api).catch(when([403], []));
  const up = nodes.filter((node) => isTrue(node, 'Ready'));
  return up.length < nodes.length ? awaitVacated(run, live, namesOf(up)) : awaitGone(run, live);
}

/** The extensions that the cluster has once the undo is done. */
export function extensionsAfter({ restores, untouched = [] }: Undo): Extension[] {
  return extensionsIn([...restores.map(({ object }) => object), ...untouched]);
}

/** Bringing an old workload back takes down the run's own pods, so the old pods must be admitted first. */
export function readmissionSteps(undo: Undo): Step[] {
  const { created, restores, present } = undo;
  // The trial of a pod must not wait for an object whose restore may wait for that very pod.
  const extensions = extensionsAfter(undo);
  const early = restores.filter(
    ({ object }) => runsPods(object) || !extensions.some((each) => interceptsWrite(each, object)),
  );
  const now = new Map(present.map(({ live }) => [keyOf(live), live]));
  const changes = early.map(({ component, object }): Change => {
    const live = now.get(keyOf(object));
    return {
      waitable: { component, object, needs: [] },
      verb: live ? 'update' : 'create',
      manifest: live ? object : restoringManifest(object),
      live,
    };
  });
  return replacementsIn(changes, created.targets).map(admissionStep);
}

/**
 * The steps of an undo. An old workload is restored only after its replacement has stopped, so the two never run
 * together.
 */
export function undoSteps(
  { created: { targets: created, kept }, restores, present, inventories, gateFacts, untouched = [] }: Undo,
  keep: KeepRule,
): Step[] {
  const writes = (some: Undo['restores']) => some.map(({ object }) => stepId('write', object));
  const objects = restores.map(({ object }) => object);
  const own = [...objects, ...created.map(({ live }) => live), ...untouched];
  const extensions = extensionsIn(own);
  // An object that a webhook intercepts can be restored only once the webhook's server has been.
  const mayWaitFor = (workload: KubeObject, object: KubeObject) =>
    extensions.some((each) => mayServe(each, workload) && interceptsWrite(each, object));
  // A workload is restored only after every object that it could use. From another namespace, a pod can use only
  // Roles and RoleBindings.
  const usableBy = (workload: KubeObject) => {
    const { namespace } = workload.metadata;
    return objects.filter(
      (each) =>
        !runsPods(each) &&
        !isWebhookConfiguration(each) &&
        !mayWaitFor(workload, each) &&
        ((each.metadata.namespace ?? namespace) === namespace || is(each, ROLE, ROLE_BINDING)),
    );
  };
  const displaced = created
    .filter(({ live }) => runsPods(live))
    .flatMap((target) =>
      deleteAndAwaitSteps(
        target,
        'apply',
        writes(restores.filter((old) => mayReplace(target, { ...old, live: old.object }))),
      ),
    )
    .map((step): Step => (step.type === 'wait' ? { ...step, until: awaitStopped } : step));
  const operators = created.filter(({ live }) => runsPods(live)).map(({ live }) => stepId('delete', live));
  // The admission rules that the run has created go first. They may refuse the old state, or a deletion.
  const [rules, rest] = partition(
    created,
    ({ live }) => isWebhookConfiguration(live) || isPolicyBinding(live),
  );
  const afterRules = [...writes(restores), ...rest.map(({ live }) => stepId('delete', live))];
  const lifting = rules.flatMap((target) => deleteAndAwaitSteps(target, 'apply', afterRules));
  const served = releaseSteps(rest, 'apply', operators);
  const holding = created.flatMap((target) => {
    const claiming = restores.filter(({ object }) => holdersOf(object, [target.live]).length > 0);
    return claiming.length > 0 ? deleteAndAwaitSteps(target, 'apply', writes(claiming)) : [];
  });
  const lives = present.map(({ live }) => live);
  const restoring = toWaitables(restores, new Map()).map(({ component, object, needs: keys }): Step => {
    const needs = (
      runsPods(object) ? usableBy(object).map(keyOf) : [...keys, ...holdersOf(object, lives).map(keyOf)]
    ).map((key) => `write ${key}`);
    return {
      type: 'restore',
      id: stepId('write', object),
      phase: 'apply',
      component,
      object,
      gateFacts,
      needs,
    };
  });
  // A webhook may deny an old value until its own restore has taken effect.
  const restored = extensions.filter((each) =>
    objects.some((one) => one === each.registration || each.servers.includes(one)),
  );
  const isPassing = (subject: KubeObject, error: unknown) =>
    !!silentAmong(own, subject, error) ||
    restored.some(({ registration }) => namesWebhookOf(registration, messageOf(error)));
  const results = inventories.map(({ inventory, content }) => {
    const keeping = [...(content.kept ?? []), ...refsOwnedBy(inventory.component, kept)];
    return recordStep(
      'record result',
      inventory,
      { ...content, kept: keeping },
      { leaving: created, removesComponent: false },
    );
  });
  return [
    ...lifting,
    ...holding,
    ...served,
    ...displaced,
    ...restoring,
    ...deleteSteps(rest, keep, false),
    ...keepSteps(kept),
    ...results,
  ].map((step) => ({ ...step, outwaits: (error) => isPassing(step.object, error) }));
}
