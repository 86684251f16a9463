// A dry run sees the cluster as it is, and not as the run will leave it. This file tells whether the server has refused
// an object only because of something that the same run mends, changes or deletes.

import { omit } from 'es-toolkit';
import { groupBy, isFields, valueAt } from '../../base/data.js';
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
import { type Change, writes } from './change.js';
import { extensionsIn, namesWebhookOf } from './extensions.js';
import { foundationFinder, workloadsThatMay } from './prerequisites.js';
import { hasOldPods } from './rights-in-use.js';
import { itemsAt, textsIn } from './unvalidated.js';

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

function isUnknownKind(error: unknown): boolean {
  return findingsOf(error).every(({ reason }) => reason === 'UnknownKind');
}

/** Whether a request failed because an extension did not answer, or does not serve the kind yet. */
export function isUnanswered(error: unknown): boolean {
  const isCall =
    error instanceof ApiError && (error.text.includes('failed calling webhook') || error.isConversionFailure);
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
  const text = error instanceof ApiError ? error.text : '';
  if (text.includes('failed calling webhook')) return among.find((each) => namesWebhookOf(each, text));
  if (!text.includes('conversion webhook')) return providerOf(subject, among);
  return extensionsIn(among.filter((each) => is(each, CRD))).find(({ intercepts }) =>
    intercepts(subject, 'UPDATE'),
  )?.registration;
}

/** The node ports and addresses of a Service. Only one Service can have each. */
function allocationsOf({ spec }: KubeObject): string[] {
  const numbers = [
    valueAt(spec, ['healthCheckNodePort']),
    ...itemsAt(spec, 'ports').map(({ nodePort }) => nodePort),
  ];
  const addresses = textsIn([valueAt(spec, ['clusterIP']), valueAt(spec, ['clusterIPs'])]);
  return [...numbers.filter(Boolean).map(String), ...addresses.filter((each) => each !== 'None')];
}

export function isAllocated(error: unknown): boolean {
  return hasCode(error, 422, 500) && error.text.includes('is already allocated');
}

/** The Service with its node ports and addresses left for the server to choose. */
export function withoutAllocations(service: KubeObject): KubeObject {
  const spec = isFields(service.spec) ? service.spec : {};
  const ports = itemsAt(spec, 'ports').map((port) => omit(port, ['nodePort']));
  return { ...service, spec: { ...omit(spec, ['clusterIP', 'clusterIPs', 'healthCheckNodePort']), ports } };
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

/**
 * Returns a function that finds the object of the run which a refusal is due to. `changes` has the objects that the
 * server has not refused, and `unwanted` those that are to be pruned.
 */
export function causeFinder(
  wanted: readonly KubeObject[],
  changes: readonly Change[],
  unwanted: readonly KubeObject[],
): (subject: KubeObject, error: unknown) => KubeObject | undefined {
  const lives = changes.flatMap(({ live }) => live ?? []);
  const written = changes.filter(writes);
  const changing = [
    ...written.flatMap(({ waitable, live }) => [waitable.object, live ?? []].flat()),
    ...unwanted,
  ];
  // A webhook's answer may change with anything that its server is made of.
  const upgrading = () => {
    const extensions = extensionsIn(wanted);
    const foundationOf = foundationFinder(wanted, extensions);
    const rolling = changes.filter((change) => writes(change) || hasOldPods(change));
    return extensions
      .filter((each) => rolling.some(({ waitable }) => foundationOf(each).has(waitable.object)))
      .map(({ registration }) => registration);
  };
  const holderOf = (service: KubeObject) => {
    const asked = allocationsOf(service);
    const releasing = [...written.flatMap(({ live }) => live ?? []), ...unwanted];
    return releasing.find(
      (each) => is(each, SERVICE) && allocationsOf(each).some((one) => asked.includes(one)),
    );
  };
  let upgraded: KubeObject[] | undefined;
  const find = (subject: KubeObject, error: unknown) => {
    if (isUnanswered(error)) return silentAmong([...lives, ...unwanted, ...wanted], subject, error);
    if (isAllocated(error)) return holderOf(subject);
    if (!(error instanceof ApiError && isAdmission(error.status))) return undefined;
    return [...changing, ...(upgraded ??= upgrading())].find((each) => mayLift(each, subject, error.text));
  };
  return (subject, error) => {
    const cause = find(subject, error);
    return cause && (wanted.find((each) => keyOf(each) === keyOf(cause)) ?? cause);
  };
}
