import { section } from '../settings/values.js';
import * as descriptors from './index.js';
import type { Descriptor } from './parts/descriptor.js';

type Descriptors = typeof descriptors;

/** Every component, in deploy order. */
export const COMPONENTS = (Object.entries(descriptors) as [keyof Descriptors, Descriptor][])
  .map(([name, descriptor]) => ({ ...descriptor, name }))
  .sort((a, b) => a.order - b.order);
export const COMPONENT_NAMES = COMPONENTS.map(({ name }) => name);
export const UPDATERS = COMPONENTS.flatMap(({ updater, ...component }) =>
  updater ? { ...component, updater } : [],
);

export type Component = (typeof COMPONENTS)[number];
export type Updater = (typeof UPDATERS)[number];

export const COMPONENT_SECTIONS = Object.fromEntries(
  COMPONENTS.map(({ name, shape }) => [name, section(shape)]),
) as {
  [Name in keyof Descriptors]: ReturnType<typeof section<Descriptors[Name]['shape']>>;
};

export function isUpdaterName(name: string): boolean {
  return UPDATERS.some((each) => each.name === name);
}

/** Whether the component is the scheduler or routing. A deploy may hold these two back until the updaters work. */
export function isForScheduling(name: string): boolean {
  return name === 'scheduler' || name === 'routing';
}
