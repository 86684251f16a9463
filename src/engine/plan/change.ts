import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../../base/data.js';
import { failure } from '../../base/problem.js';
import { ApiError, hasCode } from '../../kube/client/errors.js';
import { isWorkload } from '../../kube/kinds.js';
import { describe, isTerminating, type KubeObject, withoutServerFields } from '../../kube/objects.js';
import type { Handover, Run, Waitable } from '../model.js';
import { appliedPart } from '../state/managed-fields.js';
import { claimantOf, describeOwner, markOwned, ownerOf } from '../state/ownership.js';
import { stageOf } from './order.js';
import { yieldReplicas } from './replicas.js';
import { asStored } from './secrets.js';

/** What the user has allowed beyond creating and updating tasd's own objects. */
export interface Policy {
  readonly adopt: boolean;
  readonly forceConflicts: boolean;
  readonly recreate: boolean;
  readonly atomic: boolean;
}

/** The decision about one wanted object. */
export interface Step {
  readonly waitable: Waitable;
  readonly verb: 'create' | 'update' | 'adopt' | 'recreate' | 'none' | 'borrow';
  /** What is sent. */
  readonly manifest: KubeObject;
  readonly live?: KubeObject;
  /** What the server says the object would become. */
  readonly result?: KubeObject;
  readonly force?: boolean;
  readonly note?: string;
  /** The autoscaler to which tasd left `replicas` is being pruned, so the field is tasd's to take back. */
  readonly reclaimsReplicas?: boolean;
  readonly handover?: Handover;
}

export function writes({ verb }: Step): boolean {
  return verb !== 'none' && verb !== 'borrow';
}

function describeConflicts({ causes }: ApiError): string {
  const byManager = groupBy(causes, (cause) => /"([^"]*)"/.exec(cause.message ?? '')?.[1] ?? 'unknown');
  return [...byManager]
    .map(([manager, fields]) => `${fields.map((cause) => cause.field).join(', ')} (by "${manager}")`)
    .join('; ');
}

function immutableFields(error: unknown): string | undefined {
  const causes = hasCode(error, 422) ? error.causes : [];
  const immutable = causes.filter(({ message = '' }) =>
    /immutable|cannot change roleRef|may not change|updates to \w+ spec/.test(message),
  );
  // A mistake beside the immutable change would make the new object fail after the old one is gone.
  return immutable.length > 0 && immutable.length === causes.length
    ? immutable.map((cause) => cause.field).join(', ')
    : undefined;
}

async function previewChange(run: Run, step: Step, live: KubeObject, policy: Policy): Promise<Step> {
  try {
    // An apply would keep the fields that adoption sheds, so a replacement shows the result better.
    const replacement = {
      ...step.manifest,
      metadata: { ...step.manifest.metadata, resourceVersion: live.metadata.resourceVersion },
    };
    const result =
      step.verb === 'adopt' && stageOf(live) !== 'container'
        ? await run.api.previewReplace(isWorkload(live) ? step.manifest : replacement)
        : await run.api.apply(step.manifest, { over: live, force: step.force, dryRun: true });
    const same = isDeepStrictEqual(withoutServerFields(result), withoutServerFields(live));
    return { ...step, result, verb: same && step.verb === 'update' ? 'none' : step.verb };
  } catch (error) {
    if (error instanceof ApiError && error.hasCause('FieldManagerConflict')) {
      if (step.reclaimsReplicas && error.causes.every(({ field }) => field === '.spec.replicas'))
        return previewChange(run, { ...step, force: true }, live, policy);
      const conflicts = describeConflicts(error);
      if (policy.forceConflicts)
        return previewChange(
          run,
          { ...step, force: true, note: `changed outside tasd: ${conflicts}` },
          live,
          policy,
        );
      throw failure(
        'FieldConflict',
        `${describe(live)} was changed outside tasd: ${conflicts}.`,
        "Put the change into tasd's config, or pass --force-conflicts to take those fields back.",
      );
    }
    const fields = immutableFields(error);
    if (!fields) throw error;
    const recreatable = stageOf(live) !== 'container';
    if (policy.recreate && recreatable)
      return { ...step, verb: 'recreate', note: `recreated, since ${fields} is immutable` };
    throw failure(
      'ImmutableField',
      `${describe(live)} cannot be updated, since ${fields} is immutable.`,
      recreatable
        ? 'Undo that change, or pass --recreate to delete the object and create it anew.'
        : 'Undo that change. tasd never recreates a CRD or a namespace, since all that is in it would be lost.',
    );
  }
}

function notOurs({ rules }: Run, live: KubeObject): Error {
  const message = `${describe(live)} already exists and belongs to ${describeOwner(live)}.`;
  if (claimantOf(live))
    return failure(
      'Claimed',
      message,
      'Remove it through its owner first; not even --adopt takes an object from another tool.',
    );
  if (rules.inherited(live))
    return failure('NotOwned', message, 'It comes from an earlier install. Pass --adopt to take that over.');
  return failure(
    'NotOwned',
    message,
    'Have its owner remove it or, if tasd should overwrite and own it, pass --adopt.',
  );
}

/** Decides what to do about one object, given what the cluster holds under its name. Throws a refusal. */
export async function judge(
  run: Run,
  waitable: Waitable,
  live: KubeObject | undefined,
  policy: Policy,
): Promise<Step> {
  const marked = markOwned(asStored(waitable.object), waitable.component);
  if (!live || isTerminating(live)) return { waitable, verb: 'create', manifest: marked, live };

  const owner = ownerOf(live);
  const adoptable =
    policy.adopt && !owner && !claimantOf(live) && (!waitable.shared || run.rules.inherited(live));
  if (waitable.shared && owner !== waitable.component && !adoptable) {
    return {
      waitable,
      verb: 'borrow',
      manifest: marked,
      live,
      note: `used as it is; it belongs to ${describeOwner(live)}`,
    };
  }
  if (!owner && !adoptable) throw notOurs(run, live);

  const { manifest, reclaimsReplicas } = await yieldReplicas(run, waitable, marked, live);
  if (!owner)
    return previewChange(
      run,
      { waitable, verb: 'adopt', manifest, live, force: true, note: 'adopted' },
      live,
      policy,
    );
  // Applying again what tasd still owns in full changes nothing, so the server need not be asked.
  if (isDeepStrictEqual(appliedPart(live), manifest)) return { waitable, verb: 'none', manifest, live };
  return previewChange(run, { waitable, verb: 'update', manifest, live, reclaimsReplicas }, live, policy);
}
