// What must exist before an object is written, and what an extension's server cannot work without.

import { memoize, uniq } from 'es-toolkit';
import { groupBy, indexBy, isFields, valueAt } from '../../base/data.js';
import {
  CONFIG_MAP,
  CRD,
  is,
  isApiService,
  isCustomResource,
  isPolicyBinding,
  isWebhookConfiguration,
  JOB,
  POD,
  runsPods,
  SECRET,
} from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import { type Extension, interceptsWrite, mayServe } from './extensions.js';
import { mentionFinder, mentionsIn } from './mentions.js';
import { referenceFinder } from './references.js';
import { policyRulesOf, selectsLabels, textsIn } from './unvalidated.js';
import { needFinder, protectorFinder, rightsFinder, templateOf } from './uses.js';

/** The kinds that act on a new pod although the pod does not name them. */
const ACTS_ON_PODS =
  /^(NetworkPolicy|ResourceQuota|LimitRange|SecurityContextConstraints|MachineConfig|(Validating|Mutating)AdmissionPolicy(Binding)?)$/;

/** The objects that the binding of an admission policy may give to that policy as its parameters. */
export function parametersOf(binding: KubeObject, among: readonly KubeObject[]): KubeObject[] {
  const reference = isPolicyBinding(binding) && valueAt(binding, ['spec', 'paramRef']);
  if (!isFields(reference)) return [];
  const isMeant = ({ metadata: { name, namespace, labels } }: KubeObject) =>
    (reference.namespace ?? namespace) === namespace &&
    (reference.name ? reference.name === name : selectsLabels(reference.selector, labels));
  return among.filter((each) => (is(each, CONFIG_MAP, SECRET) || isCustomResource(each)) && isMeant(each));
}

/** The workloads whose roles name one of these resources and allow the verb. */
export function workloadsThatMay(
  verb: string,
  resources: RegExp,
  among: readonly KubeObject[],
): KubeObject[] {
  const rightsOf = rightsFinder(among);
  const isAllowed = (workload: KubeObject) =>
    rightsOf(workload)
      .flatMap(policyRulesOf)
      .filter(({ verbs }) => verbs.includes(verb) || verbs.includes('*'))
      .some((rule) => rule.resources.some((each) => resources.test(each)));
  return among.filter((each) => runsPods(each) && isAllowed(each));
}

/**
 * Returns a function that finds what must be written before an object: its namespace, its CRD and all that it names.
 * A workload also needs its pods' rights, the CRDs that those rights are about, and whatever acts on its new pods. No
 * object needs a workload, so these needs form no cycle.
 */
export function prerequisiteFinder(among: readonly KubeObject[]): (object: KubeObject) => KubeObject[] {
  const [namedBy, rightsOf] = [referenceFinder(among), rightsFinder(among)];
  const mentionedBy = mentionFinder(
    among.filter((each) => !isWebhookConfiguration(each) && !isApiService(each)),
  );
  const definitions = groupBy(
    among.filter((each) => is(each, CRD)),
    ({ spec }) => String(valueAt(spec, ['group'])),
  );
  const actingOnPods = groupBy(
    among.filter(({ kind }) => ACTS_ON_PODS.test(kind)),
    ({ metadata }) => metadata.namespace ?? '',
  );
  return (object) => {
    if (!runsPods(object)) return [...namedBy(object), ...parametersOf(object, among)];
    const rights = rightsOf(object);
    const groups = uniq(rights.flatMap(policyRulesOf).flatMap(({ apiGroups }) => apiGroups));
    return uniq([
      ...namedBy(object),
      ...mentionedBy(object).map(({ target }) => target),
      ...rights,
      ...groups.flatMap((group) => definitions.get(group) ?? []),
      ...['', object.metadata.namespace ?? ''].flatMap((place) => actingOnPods.get(place) ?? []),
    ]);
  };
}

/** The words in the commands, arguments and variables of an object's pods. Any of them may be an object's name. */
function wordsGivenTo(object: KubeObject): string[] {
  const spec = templateOf(object)?.spec;
  const containers: unknown[] = [spec?.containers, spec?.initContainers].flat();
  const texts = containers.flatMap((each) => ['command', 'args', 'env'].map((key) => valueAt(each, [key])));
  return textsIn(texts).flatMap((text) => [...text.split(/[^\w.-]+/), ...text.split(/[^\w-]+/)]);
}

/**
 * Returns a function that finds the custom resources and Jobs that may make a Secret or a ConfigMap for a workload, or
 * fill in a registration. Such a maker has that name in its spec, as a certificate has the name of its Secret.
 */
function makerFinder(among: readonly KubeObject[]): (object: KubeObject) => KubeObject[] {
  const namesIn = (maker: KubeObject) =>
    isCustomResource(maker) ? textsIn(maker.spec) : is(maker, JOB, POD) ? wordsGivenTo(maker) : [];
  const makersOf = indexBy(among, namesIn);
  const injectors = workloadsThatMay('update', /webhookconfigurations$/, among);
  return (object) => {
    if (runsPods(object))
      return mentionsIn(object).flatMap(({ name, kind = '' }) =>
        /(secret|configmap)$/i.test(kind) ? makersOf(name) : [],
      );
    // An annotation asks an injector for the certificate authority.
    const asks = Object.keys(object.metadata.annotations ?? {}).some((key) => /inject/.test(key));
    return isWebhookConfiguration(object) || isApiService(object)
      ? [...makersOf(object.metadata.name).filter(runsPods), ...(asks ? injectors : [])]
      : [];
  };
}

/**
 * Returns a function that finds an extension's foundation: its registration, its servers, and all that they may need in
 * order to answer. Nothing in the foundation can wait for the extension. If its servers are not known, any workload may
 * be one.
 */
export function foundationFinder(
  among: readonly KubeObject[],
  extensions: readonly Extension[],
): (extension: Extension) => ReadonlySet<KubeObject> {
  if (extensions.length === 0) return () => new Set();
  const finders = [prerequisiteFinder, needFinder, makerFinder].map((finder) => finder(among));
  const protectorsOf = protectorFinder(among);
  const byName = groupBy(
    among.filter((each) => !isCustomResource(each)),
    ({ metadata }) => metadata.name,
  );
  const partsOf = memoize((extension: Extension) => [
    extension.registration,
    ...among.filter((each) => runsPods(each) && mayServe(extension, each)),
  ]);
  const supportOf = memoize((object: KubeObject) => [
    ...finders.flatMap((find) => find(object)),
    ...(runsPods(object) ? protectorsOf(object) : []),
    ...wordsGivenTo(object).flatMap((word) => byName.get(word) ?? []),
    ...extensions
      .filter((each) => each.registration === object || interceptsWrite(each, object))
      .flatMap(partsOf),
  ]);
  return memoize((extension: Extension) => {
    const found = new Set(partsOf(extension));
    for (const each of found) for (const support of supportOf(each)) found.add(support);
    // An operator does not start without its kinds, whatever its roles say.
    return new Set([...found, ...among.filter((each) => is(each, CRD))]);
  });
}
