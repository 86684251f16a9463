import { groupBy, valueAt } from '../../base/data.js';
import { failure, usageError } from '../../base/errors.js';
import { nameSome, suggest } from '../../base/text.js';
import { CRD, definedBy, guessNamespaced, is, type Resource } from '../../kube/kinds.js';
import { describe, keyOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import { type Component, COMPONENT_NAMES } from '../components/registry.js';
import type { ComponentName, Extra, Spec } from '../config/spec.js';

const COMPONENT_ANNOTATION = 'tasd/component';
const HOOK_ANNOTATION = 'helm.sh/hook';
/** Helm's other hooks are for a test, a rollback or a deletion, so an install is whole without them. */
const INSTALL_HOOK = /install|upgrade/i;

function hookOf({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[HOOK_ANNOTATION];
}

function namespaceOf(spec: Spec, component: ComponentName): string | undefined {
  const settings = spec[component];
  return 'namespace' in settings ? settings.namespace : undefined;
}

function isUnplaced({ metadata }: KubeObject): boolean {
  return !metadata.namespace && !metadata.annotations?.[COMPONENT_ANNOTATION];
}

/**
 * An extra belongs to the component that its annotation names, else to the one whose namespace it is in, else to the
 * last of the run. Opt-in components do not count as last, since turning one off would delete the extra.
 */
function componentOf(object: KubeObject, spec: Spec, components: readonly Component[]): ComponentName {
  const { namespace, annotations } = object.metadata;
  const word = annotations?.[COMPONENT_ANNOTATION];
  const named = COMPONENT_NAMES.find((name) => name === word?.toLowerCase());
  if (word !== undefined && !named) {
    const message = `${describe(object)} names the component "${word}" in ${COMPONENT_ANNOTATION}.`;
    throw usageError(message, suggest(word, COMPONENT_NAMES));
  }
  const neighbour = [...components.map(({ name }) => name), ...COMPONENT_NAMES].find(
    (name) => namespace && namespaceOf(spec, name) === namespace,
  );
  return named ?? neighbour ?? components.findLast(({ optIn }) => !optIn)?.name ?? 'api';
}

/** The extras of the components in a run, each with its component. */
export function assignExtras(
  spec: Spec,
  components: readonly Component[],
  warn: (message: string) => void,
): Required<Extra>[] {
  const run = components.map(({ name }) => name);
  const assigned = spec.extras.flatMap(({ component: given, object }) => {
    const hook = hookOf(object);
    if (hook && !INSTALL_HOOK.test(hook)) {
      warn(
        `${describe(object)} is a Helm hook (${hook}), which would run now and not when it is meant to, so it is left out. To apply it, delete that annotation.`,
      );
      return [];
    }
    const component = given ?? componentOf(object, spec, components);
    if (run.includes(component)) return { component, object };
    if (!given)
      warn(`${describe(object)} belongs to ${component}, which is not part of this run, so it is left out.`);
    return [];
  });
  const hooks = assigned.map(({ object }) => object).filter(hookOf);
  if (hooks.length === 0) return assigned;
  throw usageError(
    `tasd cannot run Helm's install and upgrade hooks, and the extras may not work without them: ${nameSome(hooks.map(describe), 20)}.`,
    `Delete the annotation ${HOOK_ANNOTATION} to apply an object with the other extras. To do without the hooks, use "helm template --no-hooks".`,
  );
}

/**
 * Refuses a run that would move an installed extra out of the namespace `default`. An earlier release of tasd gave
 * the extras with no namespace and no component to routing, which put them into `default`. Moving them unasked would
 * separate a workload from its volumes. `ofRouting` is what routing's inventory lists.
 */
export function refuseMovesFromRouting(
  spec: Spec,
  components: readonly Component[],
  ofRouting: readonly Ref[] = [],
): void {
  const installed = new Set(ofRouting.map(keyOf));
  const moving = spec.extras
    .filter(({ component, object }) => !component && isUnplaced(object))
    .filter(
      ({ object }) => (namespaceOf(spec, componentOf(object, spec, components)) ?? 'default') !== 'default',
    )
    .map(({ object }) => ({ ...refOf(object), namespace: 'default' }))
    .filter((ref) => installed.has(keyOf(ref)));
  if (moving.length === 0) return;
  throw failure(
    'ExtraWouldMove',
    `Routing no longer gets the extras that name no component, so this run would move ${nameSome(moving.map(describe))} to another namespace.`,
    'Give each of these extras "namespace: default" to keep it where it is, or name the namespace that it should move to.',
  );
}

/**
 * Gives a namespace to each namespaced extra that lacks one, and removes the namespace from each cluster-scoped
 * extra. `served` is the cluster's API resources, which say whether a kind is namespaced.
 */
export function scopeExtras(
  extras: readonly Required<Extra>[],
  spec: Spec,
  served: readonly Resource[] = [],
): Required<Extra>[] {
  const crds = groupBy(
    extras.map(({ object }) => object).filter((object) => is(object, CRD)),
    (crd) => String(valueAt(crd, ['spec', 'names', 'kind'])),
  );
  return extras.map(({ component, object }) => {
    const resource =
      served.find((each) => is(object, each)) ??
      crds
        .get(object.kind)
        ?.map((crd) => definedBy(crd, object))
        .find(Boolean);
    const { namespace = namespaceOf(spec, component) ?? 'default', ...metadata } = object.metadata;
    const namespaced = resource?.namespaced ?? guessNamespaced(object);
    return { component, object: { ...object, metadata: namespaced ? { ...metadata, namespace } : metadata } };
  });
}

/**
 * The extras, with only the last version of each object. So an extra that is given again replaces the installed one.
 */
export function withoutReplacedExtras(spec: Spec, components: readonly Component[]): Extra[] {
  const namesakes = groupBy(
    spec.extras.filter(({ component }) => component),
    ({ object }) => keyOf(object),
  );
  const placed = spec.extras.map(({ component, object }) => {
    // An extra with no namespace and no component takes the component of the extra with the same kind and name, if
    // there is exactly one.
    const [only, second] = (isUnplaced(object) && namesakes.get(keyOf(object))) || [];
    return { component: component ?? (second ? undefined : only?.component), object };
  });
  const scoped = scopeExtras(
    placed.map(({ component, object }) => ({
      component: component ?? componentOf(object, spec, components),
      object,
    })),
    spec,
  ).map(({ object }) => keyOf(object));
  const last = new Map(scoped.map((key, index) => [key, index]));
  return placed.filter((_extra, index) => last.get(scoped[index] ?? '') === index);
}
