import { memoize, pick } from 'es-toolkit';
import { usageError } from '../base/errors.js';
import { readManifests } from '../base/input/manifests.js';
import type { Api } from '../kube/client/api.js';
import type { StackOptions } from '../stack/command/options.js';
import { type Request, requestOf } from '../stack/command/request.js';
import { readOrThrow } from '../stack/command/session.js';
import type { Config } from '../stack/config/config.js';
import { checkConsistency } from '../stack/config/consistency.js';
import { readExtras } from '../stack/config/extras.js';
import { type Layers, layersOf, mergeLayers } from '../stack/config/load.js';
import { checkPools, poolWarnings, unappliedSettings } from '../stack/config/pool-checks.js';
import { hasPools } from '../stack/config/pools.js';
import type { Consents } from '../stack/config/spec.js';
import { withoutReplacedExtras } from '../stack/customise/extras.js';
import { detectPlatform } from '../stack/platform/detect.js';
import { withDependencies } from '../stack/selection.js';
import type { ChangeRequest } from './pipeline/request.js';
import { isAboutEveryUpdater, leftOutWarnings, namedIn, unusedSettings } from './request/components.js';
import { type InstalledConfig, reusedConfig } from './request/reuse-config.js';
import { readInstalledConfig } from './revisions/installed.js';
import { declaredBy } from './revisions/parts.js';

/** The request of a command that builds the stack's objects. */
export interface StackRequest extends Request, ChangeRequest {}

type StackRequestOptions = StackOptions & Consents & { readonly resetConfig?: boolean };

/** How a command differs from a deploy in what it does with the config. */
interface ConfigUse {
  /** The installed config is to be printed, so its Secrets' values stay masked. */
  readonly masksSecrets?: boolean;
  /** The objects are built with no cluster to ask, so --reuse-config must bring the installed versions along. */
  readonly keepsVersions?: boolean;
  /** The command only checks the cluster. If its config has no pools, the `pools` option names installed pools. */
  readonly checksOnly?: boolean;
}

/** Reads the installed config if --reuse-config is given. The run's own settings say which cluster to ask. */
async function readReused(
  layers: Layers,
  options: StackRequestOptions,
  use: ConfigUse,
): Promise<InstalledConfig | undefined> {
  if (options.reuseConfig && options.resetConfig)
    throw usageError('--reuse-config and --reset-config contradict each other.', 'Keep one.');
  if (!options.reuseConfig) return undefined;
  const config = mergeLayers(layers, {});
  return readOrThrow(requestOf(options, config), async ({ api }) => {
    const installed = await readInstalledConfig(api, !use.masksSecrets);
    const isPinned = config.cluster.platform ?? declaredBy(installed.parts).settings['cluster.platform'];
    return { ...installed, platform: use.keepsVersions && !isPinned ? await detectPlatform(api) : undefined };
  });
}

function selectionOf(
  layers: Layers,
  options: StackRequestOptions,
  { checksOnly }: ConfigUse,
  installed: InstalledConfig | undefined,
): { config: Config; request: StackRequest } {
  const { components: words = [], resetConfig: resets } = options;
  const config = installed ? reusedConfig(layers, options, installed) : mergeLayers(layers);
  const basedOn = installed && [installed.revision];
  const request = requestOf(options, checkConsistency(config));
  const pools = checksOnly && !hasPools(request.spec) ? undefined : options.pools;
  const choice = { components: words, pools };
  const named = namedIn(choice, request.spec);
  checkPools({ words, pools }, request.spec, named);
  const provenance = { fromFile: layers.fromFile, paths: layers.paths, resets, basedOn };
  const run = withDependencies(named, request.spec, true);
  const ofScope = pools
    ? unappliedSettings(
        layers.overrides.map(({ path }) => path),
        pools,
      )
    : [...leftOutWarnings(layers, config, words, run), ...poolWarnings(request.spec, words, run)];
  const warnings = [...layers.warnings, ...ofScope];
  const everyUpdater = isAboutEveryUpdater(choice);
  return { config, request: { ...request, named, pools, everyUpdater, provenance, warnings } };
}

/** Builds the request without reading the extras, for a command that needs only the chosen components. */
export async function readSelection(options: StackOptions): Promise<StackRequest> {
  const layers = layersOf(options.config);
  return selectionOf(layers, options, {}, await readReused(layers, options, {})).request;
}

/** Merges the config, chooses the components, and reads the extras of every component that the run may include. */
export async function readStackRequest(
  options: StackRequestOptions,
  use: ConfigUse = {},
): Promise<StackRequest> {
  const layers = layersOf(options.config);
  // Each file is read once and remembered, since standard input cannot be read again for `renew`.
  const repeats: string[] = [];
  const readOnce = memoize((path: string) => readManifests(path, (message) => repeats.push(message)));
  const requestOver = async (installed: InstalledConfig | undefined) => {
    const { config, request } = selectionOf(layers, options, use, installed);
    const components = withDependencies(request.named, request.spec, true);
    const spec = { ...request.spec, extras: await readExtras(config, components, readOnce) };
    const warnings = [...(request.warnings ?? []), ...repeats];
    return {
      ...request,
      warnings,
      spec: installed ? { ...spec, extras: withoutReplacedExtras(spec, components) } : spec,
    };
  };
  const renew = async (api: Api) =>
    pick(await requestOver(await readInstalledConfig(api, true)), ['spec', 'named', 'provenance']);
  const request = await requestOver(await readReused(layers, options, use));
  const settings = unusedSettings(layers, request, options.components ?? []);
  if (settings.length > 0) {
    const components = withDependencies(request.named, request.spec, true).map(({ name }) => name);
    options.onEvent?.({ type: 'unused', settings, components });
  }
  return options.reuseConfig ? { ...request, renew } : request;
}
