import { identity, mapValues, partition, pick, uniqBy } from 'es-toolkit';
import { asJson, groupBy, valueAt } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { known, valueOr } from '../base/fact.js';
import { templateHasher } from '../engine/state/template-hash.js';
import { toWaitables, type Waitable } from '../engine/waitable.js';
import { scales } from '../kube/autoscalers.js';
import { AUTOSCALER, CRD, is, NAMESPACE, runsPods, SYSTEM_NAMESPACE } from '../kube/kinds.js';
import { COMPONENT_LABEL, MANAGED_BY, recommendedLabels } from '../kube/labels.js';
import { describe, keyOf, type KubeObject, withMetadata } from '../kube/objects.js';
import type { Inputs } from './components/parts/descriptor.js';
import { poolOf } from './components/parts/pool.js';
import { type Component, COMPONENT_NAMES, isForScheduling } from './components/registry.js';
import { type ResolvedPool, resolvePools, settingsOf } from './config/pools.js';
import type { Extra, Spec } from './config/spec.js';
import { assignExtras, scopeExtras } from './customise/extras.js';
import { applyPatches } from './customise/patches.js';
import { type Assumption, type Facts, offlineFacts } from './platform/facts.js';
import { dependenciesOf } from './selection.js';
import { poolChangeOf, type Surroundings } from './updaters/pool-changes.js';

/** The wanted objects in apply order, and the guesses that went into them. */
export interface Stack {
  readonly waitables: readonly Waitable[];
  readonly assumptions: readonly Assumption[];
}

/** The same, with the extras as the user wrote them. */
export interface ReadStack extends Stack {
  readonly extras: readonly Required<Extra>[];
}

type Entry = Omit<Waitable, 'needs'>;

/** What all components of a run are built from. */
type Common = Omit<Inputs, 'component' | 'settings' | 'shared' | 'pool' | 'pools'>;

/** Changes an object before the user's patches see it. */
type Prepare = (object: KubeObject) => KubeObject;

interface BuildOptions {
  readonly prepare?: Prepare;
  /** Absent without a cluster. */
  readonly surroundings?: Surroundings;
}

function builtInObjects(component: Component, sites: readonly ResolvedPool[], common: Common): KubeObject[] {
  const objects = sites.flatMap((site) => {
    const { labels, annotations } = site.settings;
    return component
      .objects({ ...common, ...site, pools: sites, component })
      .map((object) => (poolOf(object) ? withMetadata(object, { labels, annotations }) : object));
  });
  const isSystem = (object: KubeObject) =>
    is(object, NAMESPACE) && SYSTEM_NAMESPACE.test(object.metadata.name);
  return asJson(uniqBy(objects, keyOf)).filter((object) => !isSystem(object));
}

function withPoolPatches(objects: readonly KubeObject[], sites: readonly ResolvedPool[]): KubeObject[] {
  const byPool = groupBy(objects, (object) => poolOf(object) ?? '');
  const patched = sites.flatMap(({ pool, settings }) =>
    pool.name ? applyPatches(byPool.get(pool.name) ?? [], settings.patches, `pools.${pool.name}`) : [],
  );
  const byKey = new Map(patched.map((object) => [keyOf(object), object]));
  return objects.map((object) => byKey.get(keyOf(object)) ?? object);
}

/**
 * Other objects may select an extra by its labels, as a ServiceMonitor does a Service. So an extra keeps its own
 * component, and it keeps its own managed-by if one of the `selecting` objects asks for that value.
 */
function labelsThatStay(selecting: readonly KubeObject[]): (extra: KubeObject) => Record<string, string> {
  const asked = new Set(
    selecting
      .filter((object) => !runsPods(object))
      .map((object) => valueAt(object, ['spec', 'selector', 'matchLabels', MANAGED_BY])),
  );
  return ({ metadata: { labels = {} } }) =>
    pick(labels, asked.has(labels[MANAGED_BY]) ? [COMPONENT_LABEL, MANAGED_BY] : [COMPONENT_LABEL]);
}

function componentEntries(
  spec: Spec,
  component: Component,
  common: Common,
  extras: readonly KubeObject[],
  prepare: Prepare,
): Entry[] {
  const { name, appName } = component;
  const { labels, annotations, patches } = settingsOf(spec, component);
  const sites = resolvePools(spec, component);
  const builtIn = builtInObjects(component, sites, common);
  const labelled = [...builtIn, ...extras]
    .map((object) =>
      withMetadata(object, {
        labels: { ...recommendedLabels(appName, name), ...labels, ...object.metadata.labels },
        annotations: { ...annotations, ...(poolOf(object) ? object.metadata.annotations : {}) },
      }),
    )
    .map(prepare);
  const patched = withPoolPatches(applyPatches(labelled, patches, name), sites);
  const marks = { [MANAGED_BY]: 'tasd', [COMPONENT_LABEL]: name };
  const ownLabels = labelsThatStay([...common.extras, ...patched]);
  return patched.map((object, index) => ({
    component: name,
    object: withMetadata(object, { labels: { ...marks, ...(index >= builtIn.length && ownLabels(object)) } }),
    shared: is(object, NAMESPACE) || (is(object, CRD) && index < builtIn.length),
    custom: index >= builtIn.length || object !== labelled[index],
  }));
}

/** Only a namespace may be wanted twice, by two components. It belongs to the first. */
function withoutRepeats(entries: readonly Entry[]): Entry[] {
  return [...groupBy(entries, ({ object }) => keyOf(object)).values()].map(([first, second]) => {
    if (!second || (is(first.object, NAMESPACE) && second.component !== first.component)) return first;
    const hint = "Keep one. To change one of tasd's own objects, use a patch in tasd.yaml.";
    throw usageError(`${describe(first.object)} is given twice.`, hint);
  });
}

/** The record of the pools as an object of the run. Only a run that has the API can write it. */
export function recordEntries(record: KubeObject | undefined, components: readonly Component[]): Entry[] {
  return record && components.some(({ name }) => name === 'api')
    ? [{ component: 'api', object: record }]
    : [];
}

/** The one list of objects from which render, diff and deploy all derive. */
export function buildStack(
  spec: Spec,
  components: readonly Component[],
  facts: Facts,
  extras: readonly Required<Extra>[],
  warn: (message: string) => void,
  { prepare = identity, surroundings }: BuildOptions = {},
): Stack {
  const assumptions: Assumption[] = [];
  const assume: Inputs['assume'] = (fact, fallback, assumption) => {
    if (!fact.known && fact.cause) assumptions.push({ ...assumption, cause: fact.cause });
    return valueOr(fact, fallback);
  };
  const common = {
    facts,
    extras: extras.map(({ object }) => object),
    profileName: spec.scheduler.profileName,
    warn,
    assume,
  };
  const entriesOf = (component: Component, covered?: Inputs['covered']) => {
    const own = extras.filter((extra) => extra.component === component.name).map(({ object }) => object);
    return componentEntries(spec, component, { ...common, covered }, own, prepare);
  };
  // The scheduler's profile depends on the updaters' DaemonSets, as they are after their patches.
  const [later, first] = partition(components, ({ name }) => isForScheduling(name));
  const built = first.flatMap((component) => entriesOf(component));
  const { record, covered } = poolChangeOf(spec, built, surroundings);
  const entries = withoutRepeats([
    ...built,
    ...recordEntries(record, components),
    ...later.flatMap((component) => entriesOf(component, covered)),
  ]);
  const objects = entries.map(({ object }) => object);
  const withTemplateHash = templateHasher(objects);
  const autoscalers = groupBy(
    objects.filter((object) => is(object, AUTOSCALER)),
    (autoscaler) => String(valueAt(autoscaler, ['spec', 'scaleTargetRef', 'name'])),
  );
  const stamped = entries.map((entry) => ({
    ...entry,
    object: withTemplateHash(entry.object),
    autoscaled: !!autoscalers
      .get(entry.object.metadata.name)
      ?.some((autoscaler) => scales(autoscaler, entry.object)),
  }));
  const dependencies = new Map(components.map((each) => [each.name as string, dependenciesOf(each, spec)]));
  return { waitables: toWaitables(stamped, dependencies), assumptions };
}

/** The objects without a cluster to ask. */
export function buildOffline(
  spec: Spec,
  components: readonly Component[],
  warn: (message: string) => void,
  facts = offlineFacts(spec),
  options?: BuildOptions,
): KubeObject[] {
  const extras = scopeExtras(assignExtras(spec, components, warn), spec);
  return buildStack(spec, components, facts, extras, warn, options).waitables.map(({ object }) => object);
}

/**
 * The objects as far as they can be known without a cluster, which shows the mistakes that need none.
 * They are unpatched, since whether a patch applies depends on the cluster.
 */
export function draftObjects(spec: Spec, components: readonly Component[]): KubeObject[] {
  const unpatched = Object.fromEntries(COMPONENT_NAMES.map((name) => [name, { ...spec[name], patches: [] }]));
  const pools = mapValues(spec.pools, (pool) => ({ ...pool, patches: [] }));
  const facts = { ...offlineFacts(spec), nodes: known([]) };
  return buildOffline({ ...spec, ...unpatched, pools }, components, () => undefined, facts);
}

/** Whether an object is one of these pools' own, or one that all pools share. */
export function isFor(pools: readonly string[] | undefined, object: KubeObject): boolean {
  const pool = poolOf(object);
  return !pool || !pools || pools.includes(pool);
}
