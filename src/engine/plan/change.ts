import { omit } from 'es-toolkit';
import { isDeepStrictEqual } from 'node:util';
import { groupBy, overlay } from '../../base/data.js';
import { failure } from '../../base/errors.js';
import type { Api } from '../../kube/client/api.js';
import { ApiError, when } from '../../kube/client/errors.js';
import { CLUSTER_ROLE, is, isWorkload } from '../../kube/kinds.js';
import { describe, isTerminating, type KubeObject, withoutServerFields } from '../../kube/objects.js';
import type { Action, Run } from '../../kube/recorder.js';
import { partOfOthers } from '../state/adoption.js';
import { appliedPart } from '../state/managed-fields.js';
import { claimantOf, describeOwner, isAdoptable, markOwned, ownerOf } from '../state/ownership.js';
import type { Waitable } from '../waitable.js';
import { immutableFields, immutableHint, leavesHeadless } from './immutable.js';
import { withIrreversible } from './irreversible.js';
import { tierOf } from './order.js';
import { withoutFilledPlaceholders } from './placeholders.js';
import { yieldReplicas } from './replicas.js';
import { asStored } from './secrets.js';
import { previewApply } from './update.js';

/** What the user has allowed beyond creating and updating tasd's own objects. */
export interface Policy {
  readonly adopt: boolean;
  readonly forceConflicts: boolean;
  readonly recreate: boolean;
  readonly deleteData?: boolean;
  readonly takeOwnership?: boolean;
  /**
   * Recognises the earlier installs that --adopt may take over. `managers` matches their field managers, and `made`
   * says whether an object comes from such an install.
   */
  readonly earlier: {
    readonly managers: RegExp;
    readonly made: (api: Api, live: KubeObject, wanted: KubeObject) => Promise<boolean>;
  };
}

/** The decision about one wanted object. */
export interface Change {
  readonly waitable: Waitable;
  /**
   * `borrow` uses a shared object that has another owner, without writing it. `finished` is for a Job that has run,
   * and that Kubernetes has deleted after its TTL.
   */
  readonly verb: 'create' | 'update' | 'adopt' | 'recreate' | 'none' | 'borrow' | 'finished';
  /** The manifest that is sent to the server. */
  readonly manifest: KubeObject;
  readonly live?: KubeObject;
  /** What the server says the object would become. */
  readonly result?: KubeObject;
  readonly force?: boolean;
  readonly note?: string;
  /** No run saw the `finished` Job complete. */
  readonly unconfirmed?: boolean;
  /** The autoscaler to which tasd left `replicas` is being pruned, so the field is tasd's to take back. */
  readonly reclaimsReplicas?: boolean;
}

export function writes({ verb }: Change): boolean {
  return verb !== 'none' && verb !== 'borrow' && verb !== 'finished';
}

export function actionOf(change: Change): Action {
  return change.verb === 'create' ? 'created' : writes(change) ? 'configured' : 'unchanged';
}

function describeConflicts({ causes }: ApiError): string {
  const byManager = groupBy(causes, (cause) => /"([^"]*)"/.exec(cause.message ?? '')?.[1] ?? 'unknown');
  return [...byManager]
    .map(([manager, fields]) => `${fields.map((cause) => cause.field).join(', ')} (by "${manager}")`)
    .join('; ');
}

/**
 * Previews an adoption as a replacement, since an apply would keep the stale fields that the adoption removes.
 * It returns undefined if the server refuses to replace the object. That happens where the server has filled in
 * an immutable field, such as a claim's volume or a Job's selector.
 */
async function previewAdoption(
  api: Api,
  manifest: KubeObject,
  live: KubeObject,
  { earlier }: Policy,
): Promise<KubeObject | undefined> {
  if (tierOf(live) === 'container') return undefined;
  const pin = isWorkload(live) ? {} : { metadata: { resourceVersion: live.metadata.resourceVersion } };
  const replacement = overlay(overlay(partOfOthers(live, earlier.managers), manifest), pin) as KubeObject;
  return api.previewReplace(replacement).catch(when([422], undefined));
}

async function previewChange(run: Run, change: Change, live: KubeObject, policy: Policy): Promise<Change> {
  try {
    const result =
      (change.verb === 'adopt' ? await previewAdoption(run.api, change.manifest, live, policy) : undefined) ??
      (await previewApply(run.api, change.manifest, live, change.force));
    const same = isDeepStrictEqual(withoutServerFields(result), withoutServerFields(live));
    return { ...change, result, verb: same && change.verb === 'update' ? 'none' : change.verb };
  } catch (error) {
    if (!(error instanceof ApiError && error.hasCause('FieldManagerConflict'))) {
      const fields = await immutableFields(run.api, change.manifest, error);
      if (!fields) throw error;
      return recreation(change, live, policy, fields);
    }
    const conflicts = describeConflicts(error);
    const reclaims = change.reclaimsReplicas && error.causes.every(({ field }) => field === '.spec.replicas');
    const note = reclaims ? change.note : `changed outside tasd: ${conflicts}`;
    if (reclaims || policy.forceConflicts)
      return previewChange(run, { ...change, force: true, note }, live, policy);
    const hint = "Put the change into tasd's config, or pass --force-conflicts to take those fields back.";
    const message = `${describe(live)} was changed outside tasd: ${conflicts}.`;
    throw failure('FieldConflict', message, hint, { liftedBy: '--force-conflicts' });
  }
}

/** Turns an update that the server refused for an immutable field into a recreation, if that is allowed. */
function recreation(change: Change, live: KubeObject, policy: Policy, fields: string): Change {
  const message = `${describe(live)} cannot be updated, since ${fields} is immutable.`;
  if (tierOf(live) === 'container') {
    const hint =
      'Undo that change. tasd never recreates a CRD or a namespace, since all that is in it would be lost.';
    throw failure('ImmutableField', message, hint, { subject: 'manifest' });
  }
  if (policy.recreate)
    return { ...change, verb: 'recreate', note: `recreated, since ${fields} is immutable` };
  throw failure('ImmutableField', message, immutableHint(change.manifest, live), { liftedBy: '--recreate' });
}

function notOurs(live: KubeObject, inherited: boolean): Error {
  const message = `${describe(live)} already exists and belongs to ${describeOwner(live)}.`;
  if (claimantOf(live)) {
    const hint = inherited
      ? 'Change it through that tool, or take it over with --adopt --take-ownership.'
      : 'It is not part of an install that tasd recognises. Rename or remove it through its owner.';
    return failure('Claimed', message, hint, { subject: 'ownership' });
  }
  if (inherited) {
    const hint = 'It comes from an earlier install. Pass --adopt to take that over.';
    return failure('NotOwned', message, hint, { liftedBy: '--adopt' });
  }
  const hint = 'It is not part of an install that tasd recognises. Have its owner rename or remove it.';
  return failure('NotOwned', message, hint, { subject: 'ownership' });
}

/** An object as tasd applies it. The rules of an aggregated ClusterRole are the control plane's to write. */
function asApplied(object: KubeObject): KubeObject {
  return is(object, CLUSTER_ROLE) && object.aggregationRule
    ? (omit(object, ['rules']) as KubeObject)
    : asStored(object);
}

/**
 * Decides what to do about one wanted object, given the live object of the same name. Throws if the change is
 * refused. If its dry run fails and `onError` is given, that gets the error, and the change is returned unvalidated.
 */
export async function compare(
  run: Run,
  waitable: Waitable,
  live: KubeObject | undefined,
  policy: Policy,
  onError?: (error: ApiError) => void,
): Promise<Change> {
  const marked = markOwned(asApplied(waitable.object), waitable.component);
  if (!live || isTerminating(live)) return { waitable, verb: 'create', manifest: marked, live };

  const owner = ownerOf(live);
  const inherited = isAdoptable(live, true) && (await policy.earlier.made(run.api, live, marked));
  const adoptable = policy.adopt && inherited && isAdoptable(live, policy.takeOwnership);
  if (waitable.shared && owner !== waitable.component && !adoptable) {
    const note = `used as it is; it belongs to ${describeOwner(live)}`;
    return { waitable, verb: 'borrow', manifest: marked, live, note };
  }
  if (!owner && !adoptable) throw notOurs(live, inherited);

  const { manifest: reachable, note } = await withIrreversible(run.api, marked, live);
  const { manifest: whole, reclaimsReplicas } = await yieldReplicas(run, waitable, reachable, live);
  const manifest =
    policy.forceConflicts && policy.deleteData ? whole : withoutFilledPlaceholders(whole, live);
  // If tasd still owns every field of the manifest, with the same values, an apply would change nothing. No dry run
  // is needed.
  if (owner && isDeepStrictEqual(appliedPart(live), manifest))
    return { waitable, manifest, live, verb: 'none', note };
  const change: Change = owner
    ? { waitable, manifest, live, verb: 'update', reclaimsReplicas, note }
    : { waitable, manifest, live, verb: 'adopt', force: true, note: note ? `adopted; ${note}` : 'adopted' };
  if (leavesHeadless(manifest, live)) return recreation(change, live, policy, 'spec.clusterIP');
  const previewed = await previewChange(run, change, live, policy).catch((error: unknown) => {
    if (!onError || !(error instanceof ApiError)) throw error;
    onError(error);
    return change;
  });
  // A recreated object loses the values that others filled in, so it needs its blank placeholders again. Nor
  // does it have to keep anything of the old object.
  return previewed.verb === 'recreate' ? { ...previewed, manifest: note ? marked : whole } : previewed;
}
