// A dry run sees the cluster as it is, and not as the run will leave it. This file tells whether the server has refused
// an object only because of something that the same run mends, changes or deletes.

import { once } from 'es-toolkit';
import { groupBy, valueAt } from '../../base/data.js';
import { findingsOf } from '../../base/errors.js';
import { type Finding, warning } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import { ApiError, hasCode } from '../../kube/client/errors.js';
import { isAdmission } from '../../kube/client/hints.js';
import {
  CRD,
  is,
  isApiService,
  isCustomResource,
  isWebhookConfiguration,
  SERVICE,
} from '../../kube/kinds.js';
import { describe, groupOf, keyOf, type KubeObject, type Ref } from '../../kube/objects.js';
import { decides } from './admission.js';
import { holdersOf, isAllocated } from './allocations.js';
import { type Change, writes } from './change.js';
import { callsService, extensionsIn, namesWebhookOf } from './extensions.js';
import { tierOf } from './order.js';
import { foundationFinder, parametersOf, workloadsThatMay } from './prerequisites.js';
import { hasOldPods } from './rights-in-use.js';

/** An object that cannot be read or written until the run has dealt with `cause`. */
export interface BlockedObject {
  readonly ref: Ref;
  /** One of the run's objects, which is wanted or to be pruned. */
  readonly cause: KubeObject;
}

/** Names what a preview could not check. */
export function adviseBlocked(blocked: readonly BlockedObject[] = []): Finding[] {
  return [...groupBy(blocked, ({ cause }) => describe(cause))].map(([cause, group]) =>
    warning(
      'Unchecked',
      `Not checked: ${nameSome(group.map(({ ref }) => describe(ref)))}. The server's answer depends on ${cause}.`,
      'A deploy deals with that object first, and then checks the rest.',
    ),
  );
}

/** Warns of each Service that the API server is to call, and whose selector fits none of the workloads among the objects. */
export function adviseUnserved(objects: readonly KubeObject[]): Finding[] {
  return extensionsIn(objects).flatMap(({ registration, services, servers }) =>
    services
      .filter(({ spec }) => servers.length === 0 && valueAt(spec, ['selector']))
      .map((service) =>
        warning(
          'NoServer',
          `${describe(registration)} calls ${describe(service)}, which selects the pods of none of the stack's workloads.`,
          "Unless those pods come from elsewhere, correct the Service's selector.",
        ),
      ),
  );
}

function isUnknownKind(error: unknown): boolean {
  return findingsOf(error).every(({ reason }) => reason === 'UnknownKind');
}

/** Whether a request failed because an extension did not answer, or does not serve the kind yet. */
export function isUnanswered(error: unknown): boolean {
  const isCall = error instanceof ApiError && (error.isWebhookFailure || error.isConversionFailure);
  return isCall || hasCode(error, 503) || isUnknownKind(error);
}

/**
 * The object that makes the cluster serve a kind for which the objects have no CRD. It is an APIService, or else an
 * operator that may create CRDs. A group that has CRDs among the objects is taken to be complete.
 */
export function providerOf(subject: KubeObject, among: readonly KubeObject[]): KubeObject | undefined {
  const served = extensionsIn(among.filter(isApiService)).find(({ intercepts }) =>
    intercepts(subject, 'CREATE'),
  );
  const isDefined = among.some(
    (each) => is(each, CRD) && valueAt(each, ['spec', 'group']) === groupOf(subject),
  );
  if (served || isDefined || !isCustomResource(subject)) return served?.registration;
  return workloadsThatMay('create', /^customresourcedefinitions$/, among)[0];
}

/** The registration of the extension whose silence is the error, if it is among the objects. */
export function silentAmong(
  among: readonly KubeObject[],
  subject: KubeObject,
  error: unknown,
): KubeObject | undefined {
  if (!isUnanswered(error)) return undefined;
  if (error instanceof ApiError && error.isWebhookFailure)
    return among.find((each) => namesWebhookOf(each, error.text));
  if (!(error instanceof ApiError && error.isConversionFailure)) return providerOf(subject, among);
  return extensionsIn(among.filter((each) => is(each, CRD))).find(({ intercepts }) =>
    intercepts(subject, 'UPDATE'),
  )?.registration;
}

/**
 * Whether a refusal by admission may end once `other` is written or deleted. The refusal names a quota, a webhook or a
 * policy, which for a policy engine is a custom resource.
 */
function mayLift(other: KubeObject, subject: KubeObject, text: string): boolean {
  if (isWebhookConfiguration(other)) return namesWebhookOf(other, text);
  const mustBeNamed = isCustomResource(other) || /AdmissionPolicy|^ResourceQuota$/.test(other.kind);
  const words = text.replace(`"${subject.metadata.name}"`, '').split(/[^\w.-]+/);
  return (!mustBeNamed || words.includes(other.metadata.name)) && decides(other, subject, text);
}

/** The objects of a run. */
export interface RunObjects {
  readonly wanted: readonly KubeObject[];
  /** The changes that the server has not refused. */
  readonly changes: readonly Change[];
  /** The live objects that are to be pruned. */
  readonly unwanted: readonly KubeObject[];
  readonly surroundings: readonly KubeObject[];
}

/**
 * Returns a function that finds the object of the run which is in the way of a subject, given the server's error for
 * that subject. Only a Service in the way can be found without an error.
 */
export function causeFinder({
  wanted,
  changes,
  unwanted,
  surroundings,
}: RunObjects): (subject: KubeObject, error: unknown) => KubeObject | undefined {
  const written = changes.filter(writes);
  const leaving = [...written.flatMap(({ live }) => live ?? []), ...unwanted];
  const changing = [...written.map(({ waitable }) => waitable.object), ...leaving];
  // The run cannot mend someone else's webhook whose Service it prunes.
  const callers = surroundings.filter((each) =>
    wanted.some((service) => is(service, SERVICE) && callsService(each, service)),
  );
  const known = [...changes.flatMap(({ live }) => live ?? []), ...unwanted, ...wanted, ...callers];
  // A webhook's answer may change with anything that its server is made of.
  const upgradedWebhooks = once(() => {
    const extensions = extensionsIn(wanted, { surroundings: callers });
    const foundationOf = foundationFinder(wanted, extensions);
    const rolling = changes.filter((change) => writes(change) || hasOldPods(change));
    return extensions
      .filter((each) => rolling.some(({ waitable }) => foundationOf(each).has(waitable.object)))
      .map(({ registration }) => registration);
  });
  const find = (subject: KubeObject, error: unknown) => {
    if (!error || isAllocated(error)) return holdersOf(subject, leaving)[0];
    if (isUnanswered(error)) return silentAmong(known, subject, error);
    if (!(error instanceof ApiError && isAdmission(error.status))) return undefined;
    const lifts = (each: KubeObject) => mayLift(each, subject, error.text);
    const parameters = wanted.filter(lifts).flatMap((binding) => parametersOf(binding, changing));
    return [...changing, ...upgradedWebhooks()].find(lifts) ?? parameters[0];
  };
  return (subject, error) => {
    const cause = find(subject, error);
    const same = cause && wanted.find((each) => keyOf(each) === keyOf(cause));
    // A namespace or a CRD is pruned last, once it is known to hold nothing of anyone else's.
    return same ?? (cause && tierOf(cause) !== 'container' ? cause : undefined);
  };
}
