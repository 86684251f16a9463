export const COMPONENTS = ['api', 'rte', 'nfd', 'scheduler'] as const;
export type Component = (typeof COMPONENTS)[number];

export const UPDATERS = ['rte', 'nfd'] as const;
export type Updater = (typeof UPDATERS)[number];

/** What a command takes. The last two are the predecessor's words. */
export const COMPONENT_WORDS = [...COMPONENTS, 'all', 'topology-updater', 'scheduler-plugin'] as const;
export type ComponentWord = (typeof COMPONENT_WORDS)[number];

export function isUpdater(component: string | undefined): component is Updater {
  return component === 'rte' || component === 'nfd';
}
