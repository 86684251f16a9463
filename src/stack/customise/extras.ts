import { groupBy, valueAt } from '../../base/data.js';
import { usageError } from '../../base/errors.js';
import { suggest } from '../../base/text.js';
import { COMPONENT_NAMES, type Component } from '../../components/registry.js';
import type { ComponentName, Extra, Spec } from '../../config/spec.js';
import { CRD, definedBy, guessNamespaced, is, type Resource } from '../../kube/kinds.js';
import { describe, keyOf, type KubeObject } from '../../kube/objects.js';

const COMPONENT_ANNOTATION = 'tasd/component';

function namespaceOf(spec: Spec, component: ComponentName): string | undefined {
  const settings = spec[component];
  return 'namespace' in settings ? settings.namespace : undefined;
}

/** By its annotation; else by the namespace it is in; else the last component of the run. */
function componentOf(object: KubeObject, spec: Spec, run: readonly ComponentName[]): ComponentName {
  const { namespace, annotations } = object.metadata;
  const word = annotations?.[COMPONENT_ANNOTATION];
  const named = COMPONENT_NAMES.find((name) => name === word?.toLowerCase());
  if (word !== undefined && !named) {
    const message = `${describe(object)} names the component "${word}" in ${COMPONENT_ANNOTATION}.`;
    throw usageError(message, suggest(word, COMPONENT_NAMES));
  }
  const neighbour = [...run, ...COMPONENT_NAMES].find(
    (name) => namespace && namespaceOf(spec, name) === namespace,
  );
  return named ?? neighbour ?? run.at(-1) ?? 'api';
}

/** The extras of the components in a run, each with its component. */
export function assignExtras(
  spec: Spec,
  components: readonly Component[],
  warn: (message: string) => void,
): Required<Extra>[] {
  const run = components.map(({ name }) => name);
  return spec.extras.flatMap(({ component: given, object }) => {
    const hook = object.metadata.annotations?.['helm.sh/hook'];
    if (hook) {
      warn(
        `${describe(object)} is a Helm hook (${hook}), which would run now and not when it is meant to, so it is left out. To apply it, delete that annotation.`,
      );
      return [];
    }
    const component = given ?? componentOf(object, spec, run);
    if (run.includes(component)) return { component, object };
    if (!given)
      warn(`${describe(object)} belongs to ${component}, which is not part of this run, so it is left out.`);
    return [];
  });
}

/** Gives each namespaced extra a namespace, and takes it from the others. `served` is what the cluster said. */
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

/** The extras without each that a later one replaces, as one that is given again replaces the installed one. */
export function lastOfEach(spec: Spec, components: readonly Component[]): Extra[] {
  const run = components.map(({ name }) => name);
  const homeless = ({ metadata }: KubeObject) =>
    !metadata.namespace && !metadata.annotations?.[COMPONENT_ANNOTATION];
  const namesakes = groupBy(
    spec.extras.filter(({ component }) => component),
    ({ object }) => keyOf(object),
  );
  const placed = spec.extras.map(({ component, object }) => {
    // One that does not say where it belongs goes where its only namesake is.
    const [only, second] = (homeless(object) && namesakes.get(keyOf(object))) || [];
    return { component: component ?? (second ? undefined : only?.component), object };
  });
  const scoped = scopeExtras(
    placed.map(({ component, object }) => ({
      component: component ?? componentOf(object, spec, run),
      object,
    })),
    spec,
  ).map(({ object }) => keyOf(object));
  const last = new Map(scoped.map((key, index) => [key, index]));
  return placed.filter((_extra, index) => last.get(scoped[index] ?? '') === index);
}
