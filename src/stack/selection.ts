import { uniq } from 'es-toolkit';
import { valueAt } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { suggest } from '../base/text.js';
import {
  type Component,
  COMPONENT_NAMES,
  COMPONENTS,
  type Updater,
  UPDATERS,
} from './components/registry.js';
import { hasPools, poolsOf } from './config/pools.js';
import type { Spec } from './config/spec.js';

/** The words by which a command selects components. The last two come from tasd's predecessor, deployer. */
export const COMPONENT_WORDS = [...COMPONENT_NAMES, 'all', 'topology-updater', 'scheduler-plugin'] as const;
export type ComponentWord = (typeof COMPONENT_WORDS)[number];

/** The updaters that the config's pools use. Without pools, it is the updater that `updater.type` names. */
export function configuredUpdaters(spec: Spec): Updater[] {
  return UPDATERS.filter(({ name }) =>
    hasPools(spec) ? poolsOf(spec, name).length > 0 : name === spec.updater.type.toLowerCase(),
  );
}

/** The opt-in components that the config turns on. */
export function enabledComponents(spec: Spec): Component[] {
  return COMPONENTS.filter(({ name, optIn }) => optIn && valueAt(spec[name], ['enabled']) === true);
}

/**
 * The components that the words name, in deploy order. `chosen` says which updaters and opt-in components the words
 * `all` and `topology-updater` stand for.
 */
export function selectComponents(
  words: readonly string[],
  chosen: Record<'all' | 'topology-updater', readonly Component[]>,
): Component[] {
  const means = (word: string, { name, updater, optIn }: Component) => {
    const isAmong = (among: readonly Component[]) => among.some((each) => each.name === name);
    if (word === 'all') return !(updater ?? optIn) || isAmong(chosen.all);
    if (word === 'topology-updater') return isAmong(chosen[word]);
    return name === (word === 'scheduler-plugin' ? 'scheduler' : word);
  };
  const checked = (words.length > 0 ? words : ['all']).map((word) => {
    if (COMPONENT_WORDS.some((valid) => valid === word.toLowerCase())) return word.toLowerCase();
    throw usageError(`There is no component "${word}".`, suggest(word, COMPONENT_WORDS));
  });
  return COMPONENTS.filter((component) => checked.some((word) => means(word, component)));
}

export function isAll(words: readonly string[]): boolean {
  return words.length === 0 || words.some((word) => word.toLowerCase() === 'all');
}

/** The words, with the config's `components` in place of `all`. */
export function expandAll(words: readonly string[], { components }: Spec): readonly string[] {
  return components && isAll(words) ? [...components, ...words.filter((word) => !isAll([word]))] : words;
}

export function dependenciesOf(component: Component, spec: Spec): string[] {
  const direct = component.needs?.(spec[component.name]) ?? ['api'];
  const needed = COMPONENTS.filter(({ name }) => direct.includes(name));
  return uniq([...direct, ...needed.flatMap((each) => dependenciesOf(each, spec))]);
}

/** Whether one of the components needs an updater, and none of them is an updater. */
export function lacksUpdater(components: readonly Component[], spec: Spec): boolean {
  const needed = components.some((component) => dependenciesOf(component, spec).includes('topology-updater'));
  return needed && !components.some(({ updater }) => updater);
}

/** The named components and their dependencies. A needed updater is added only if `clusterLacksOne` is true. */
export function withDependencies(
  named: readonly Component[],
  spec: Spec,
  clusterLacksOne: boolean,
): Component[] {
  const words = named.flatMap((component) => [component.name, ...dependenciesOf(component, spec)]);
  // The routing policy contains the scheduler's name, so routing is part of every run that has the scheduler.
  if (spec.routing.enabled && words.includes('scheduler')) words.push('routing');
  const updaters = clusterLacksOne && lacksUpdater(named, spec) ? configuredUpdaters(spec) : [];
  return selectComponents(words, { all: [], 'topology-updater': updaters });
}
