import definition from '../../manifests/api/crd.yaml';
import { asJson, groupBy, uniqueBy } from '../base/data.js';
import { usageError } from '../base/problem.js';
import { suggest } from '../base/text.js';
import { nfdObjects } from '../components/nfd.js';
import { APP_NAMES, type Inputs, load } from '../components/parts/workload.js';
import { rteObjects } from '../components/rte.js';
import { schedulerObjects } from '../components/scheduler.js';
import { type Component, COMPONENT_WORDS, COMPONENTS, type Updater, UPDATERS } from '../config/components.js';
import type { Config } from '../config/config.js';
import { cacheIsOn } from '../config/consistency.js';
import type { Waitable } from '../engine/model.js';
import { arrange } from '../engine/plan/order.js';
import { scales } from '../engine/plan/replicas.js';
import { COMPONENT_LABEL, MANAGED_BY, recommendedLabels } from '../engine/state/ownership.js';
import { withTemplateHash } from '../engine/state/template-hash.js';
import { CRD, is, NAMESPACE, SYSTEM_NAMESPACE } from '../kube/kinds.js';
import { describe, keyOf, type KubeObject, withMetadata } from '../kube/objects.js';
import type { Extra } from './customise/extras.js';
import { applyPatches } from './customise/patches.js';

const BUILDERS: Record<Component, (inputs: Inputs, extras: readonly KubeObject[]) => KubeObject[]> = {
  api: () => load(definition),
  rte: rteObjects,
  nfd: nfdObjects,
  scheduler: schedulerObjects,
};

export function configuredUpdater({ updater }: Config): Updater {
  return updater.type === 'NFD' ? 'nfd' : 'rte';
}

/** The components that the words name, in order. */
export function selectComponents(
  words: readonly string[],
  config: Config,
  purpose: 'deploy' | 'remove',
): Component[] {
  const meanings: Record<string, readonly string[]> = {
    all: purpose === 'deploy' ? ['api', configuredUpdater(config), 'scheduler'] : COMPONENTS,
    'topology-updater': [configuredUpdater(config)],
    'scheduler-plugin': ['scheduler'],
  };
  const named = (words.length > 0 ? words : ['all']).flatMap((word) => {
    const known = COMPONENT_WORDS.find((candidate) => candidate === word.toLowerCase());
    if (!known) throw usageError(`There is no component "${word}".`, suggest(word, COMPONENT_WORDS));
    return meanings[known] ?? [known];
  });
  return COMPONENTS.filter((component) => named.includes(component));
}

function componentEntries(
  component: Component,
  inputs: Inputs,
  extras: readonly Extra[],
): Omit<Waitable, 'needs'>[] {
  const { labels, annotations, patches } = inputs.config[component];
  const own = extras.filter((extra) => extra.component === component).map(({ object }) => object);
  const builtIn = asJson(
    BUILDERS[component](
      inputs,
      extras.map(({ object }) => object),
    ),
  ).filter((object) => !is(object, NAMESPACE) || !SYSTEM_NAMESPACE.test(object.metadata.name));
  const labelled = [...builtIn, ...own].map((object) =>
    withMetadata(object, {
      labels: { ...recommendedLabels(APP_NAMES[component], component), ...labels, ...object.metadata.labels },
      annotations,
    }),
  );
  return applyPatches(labelled, patches, component).map((object, index) => ({
    component,
    object: withMetadata(object, { labels: { [MANAGED_BY]: 'tasd', [COMPONENT_LABEL]: component } }),
    shared: is(object, NAMESPACE) || (is(object, CRD) && index < builtIn.length),
    custom: index >= builtIn.length || object !== labelled[index],
  }));
}

/** The one list of objects from which render, diff and deploy all derive, in apply order. */
export function buildStack(
  components: readonly Component[],
  inputs: Inputs,
  extras: readonly Extra[],
): Waitable[] {
  const { config } = inputs;
  const all = components.flatMap((component) => componentEntries(component, inputs, extras));
  for (const [first, second] of groupBy(all, ({ object }) => keyOf(object)).values()) {
    if (second && (!is(first.object, NAMESPACE) || second.component === first.component)) {
      throw usageError(
        `${describe(first.object)} is given twice.`,
        "Keep one. To change one of tasd's own objects, use a patch in tasd.yaml.",
      );
    }
  }
  const entries = uniqueBy(all, ({ object }) => keyOf(object));
  const objects = entries.map(({ object }) => object);
  const requires = (component: string) =>
    component === 'scheduler' && cacheIsOn(config) ? ['api', ...UPDATERS] : ['api'];
  return arrange(
    entries.map((entry) => ({
      ...entry,
      object: withTemplateHash(entry.object, objects),
      autoscaled: objects.some((other) => scales(other, entry.object)),
    })),
    requires,
  );
}
