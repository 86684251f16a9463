import { uniqBy } from 'es-toolkit';
import { setMaxListeners } from 'node:events';
import pLimit from 'p-limit';
import * as z from 'zod/mini';
import { all, causesOf, findingsOf, restate, UsageError, usageError } from '../base/errors.js';
import { deadline } from '../base/time.js';
import type { LoginQueue } from '../kube/auth/credentials.js';
import { targetLoader } from '../kube/auth/target.js';
import { Connection } from '../kube/client/connection.js';
import { optionsSchema } from '../stack/command/check-options.js';
import { atLeast, type FleetContext, listOf, names, type Options, word } from '../stack/command/options.js';
import type { Layers } from '../stack/config/load.js';
import { type FleetCluster, fleetOfContexts, type FleetPart, partOfFleet, readFleetFile } from './file.js';

export interface FleetChoice extends FleetPart {
  /** Contexts of the kubeconfig. */
  readonly contexts?: readonly string[];
  /** The path of a fleet file. */
  readonly fleet?: string;
  /** How many clusters at a time. The default is 8. */
  readonly parallel?: number;
}

/** A run on a fleet takes these options beside those of its command. */
export const FLEET_OPTIONS = optionsSchema<FleetChoice>('onFleet')({
  contexts: names,
  fleet: word,
  waves: z.optional(listOf(atLeast(0))),
  clusters: names,
  parallel: z.optional(atLeast(1)),
});

/** A cluster with its settings. */
export interface FleetMember extends FleetContext {
  readonly name: string;
  readonly context: string;
  readonly wave: number;
  readonly layers: Layers;
}

export interface Fleet {
  /** The clusters, sorted by wave. */
  readonly members: readonly FleetMember[];
  readonly parallel: number;
  readonly signal?: AbortSignal;
}

const PARALLEL = 8;

async function readClusters({ contexts, fleet, ...part }: FleetChoice): Promise<FleetCluster[]> {
  if (contexts && fleet !== undefined)
    throw usageError('--contexts and --fleet both name the clusters.', 'Keep one.');
  if (fleet !== undefined) return partOfFleet(await readFleetFile(fleet), part);
  if (part.waves ?? part.clusters)
    throw usageError(
      '--wave and --cluster choose from a fleet file, and this run has none.',
      'Add --fleet FILE. To choose a cluster of your kubeconfig, use --context.',
    );
  if (!contexts) throw usageError('No cluster is named.', 'Give "contexts" or "fleet".');
  return fleetOfContexts(contexts);
}

/** Lists the mistakes in all clusters' configs in one error. A mistake in a shared file is listed only once. */
function asOneUsageError(error: unknown): never {
  if (!causesOf(error).every((cause) => cause instanceof UsageError)) throw error;
  throw new UsageError(...uniqBy(findingsOf(error), ({ message }) => message));
}

/**
 * Reads every cluster's config and finds its context, so that any mistake shows before a cluster is contacted.
 * `layersOver` puts the caller's own settings over a cluster's files. With `offline`, no kubeconfig is read.
 */
export async function openFleet(
  options: Options & FleetChoice & { readonly offline?: boolean },
  layersOver: (files: readonly string[]) => Promise<Layers>,
  aroundLogin = <T>(login: () => Promise<T>) => login(),
): Promise<Fleet> {
  const { parallel = PARALLEL, signal, env = process.env, kubeConfig, offline } = options;
  const [load, oneAtATime] = [targetLoader(env, kubeConfig), pLimit(1)];
  const connect = async (name: string, layers: Layers) => {
    const { cluster, wait } = layers.access;
    const hint = `The credential plugin of ${name} did not end. Run it by hand to see why.`;
    const loginQueue: LoginQueue = (login) =>
      oneAtATime(() => aroundLogin(() => login(deadline(wait.timeout, hint)))).catch((error: unknown) => {
        // The error is restated so that a login's timeout is not blamed on the API server.
        throw restate(error, () => ({}));
      });
    return new Connection(await load(cluster), env, undefined, loginQueue);
  };
  const open = async ({ name, wave, context, kubeconfig, config }: FleetCluster): Promise<FleetMember> => {
    const given = await layersOver(config);
    const own = Object.entries({ context, kubeconfig }).flatMap(([key, value]) =>
      value ? { origin: name, path: `cluster.${key}`, value } : [],
    );
    const layers = given.withOverrides(...given.overrides, ...own);
    return { name, context, wave, layers, connection: offline ? undefined : await connect(name, layers) };
  };
  if (signal) setMaxListeners(0, signal);
  const clusters = await readClusters(options);
  return { members: await all(clusters.map(open)).catch(asOneUsageError), parallel, signal };
}
