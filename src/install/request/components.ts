import { canonical } from '../../base/data.js';
import type { StackOptions } from '../../stack/command/options.js';
import { type Component, COMPONENTS } from '../../stack/components/registry.js';
import { type Config, DEFAULT_CONFIG } from '../../stack/config/config.js';
import type { Layers } from '../../stack/config/load.js';
import { pathsSetBy } from '../../stack/config/overrides.js';
import { hasPools, poolsOf } from '../../stack/config/pools.js';
import type { Spec } from '../../stack/config/spec.js';
import {
  configuredUpdaters,
  enabledComponents,
  expandAll,
  isAll,
  lacksUpdater,
  selectComponents,
  withDependencies,
} from '../../stack/selection.js';
import type { ChangeRequest } from '../pipeline/request.js';
import { concerns } from '../revisions/parts.js';

/** The components and pools that the user names. */
export type NamedSelection = Pick<StackOptions, 'components' | 'pools'>;

/** The components that the user's words select. With `pools`, `all` means only the updaters of these pools. */
export function namedIn({ components: words = [], pools }: NamedSelection, spec: Spec): Component[] {
  const updaters = configuredUpdaters(spec);
  const meant =
    pools && isAll(words)
      ? [...words.filter((word) => !isAll([word])), 'topology-updater']
      : expandAll(words, spec);
  const serves = ({ name, updater }: Component) =>
    !updater || !hasPools(spec) || poolsOf(spec, name).some((pool) => pools?.includes(pool) ?? true);
  return selectComponents(meant, {
    all: [...updaters, ...enabledComponents(spec)],
    'topology-updater': updaters,
  }).filter(serves);
}

export function isAboutEveryUpdater({ components: words = [], pools }: NamedSelection): boolean {
  return !pools && (isAll(words) || words.some((word) => word.toLowerCase() === 'topology-updater'));
}

/**
 * Warns of each component that has settings in the config file, but that the run leaves out. The user most likely meant
 * to deploy it.
 */
export function leftOutWarnings(
  { files }: Layers,
  config: Config,
  words: readonly string[],
  run: readonly Component[],
): string[] {
  const changed = ({ name }: Component) =>
    files.some((file) => file[name]) && canonical(config[name]) !== canonical(DEFAULT_CONFIG[name]);
  const expected = ({ updater }: Component) =>
    updater && hasPools({ pools: config.pools ?? {} })
      ? false
      : isAll(words) || (updater && run.some((each) => each.updater));
  return COMPONENTS.filter((each) => !run.includes(each) && expected(each) && changed(each)).map(
    ({ name, updater }) =>
      `The config has settings for ${name}, which this run leaves out. Name it, or add it to "components"${updater ? ', or set updater.type' : ''}.`,
  );
}

/**
 * Returns a test of whether a setting makes a difference to the run. `words` are the components as the user typed them.
 */
function mattersTo(
  { named, spec, options }: ChangeRequest,
  words: readonly string[],
): (path: string) => boolean {
  const run = withDependencies(named, spec, true);
  return (path) => {
    if (path === 'updater.type') {
      const choosesUpdater = isAll(words) || words.includes('topology-updater') || lacksUpdater(named, spec);
      return (
        choosesUpdater || configuredUpdaters(spec).some(({ name }) => run.some((each) => each.name === name))
      );
    }
    if (path === 'deploy.canarySoak') return options.deploy.canary !== undefined;
    if (/^deploy\.(canary|replaceUpdater)$/.test(path)) return run.some(({ updater }) => updater);
    if (/^cluster\.(kubeconfig|context|as|asGroups)$/.test(path)) return true;
    const readers = COMPONENTS.filter((each) => concerns(path, each));
    return readers.length === 0 || readers.some((each) => run.includes(each));
  };
}

/**
 * The settings from flags that have no effect on this run. They concern only components that the run leaves out, or
 * they need another flag.
 */
export function unusedSettings(
  { overrides }: Layers,
  request: ChangeRequest,
  words: readonly string[],
): string[] {
  const matters = mattersTo(request, words);
  return overrides.flatMap(pathsSetBy).filter((path) => !matters(path));
}
