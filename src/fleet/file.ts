import { uniq } from 'es-toolkit';
import { dirname, resolve } from 'node:path';
import * as z from 'zod/mini';
import { usageError } from '../base/errors.js';
import { check } from '../base/input/check.js';
import { asSpelled, readDocument } from '../base/input/documents.js';
import { suggest } from '../base/text.js';
import { API_VERSION } from '../stack/config/schema.js';
import { text } from '../stack/settings/values.js';

const fleetSchema = z.strictObject({
  apiVersion: z.enum([API_VERSION]),
  kind: z.enum(['Fleet']),
  config: z._default(z.array(text), []),
  clusters: z
    .array(
      z.strictObject({
        context: text,
        /** Tells clusters apart whose kubeconfigs use the same context name. The default is the context's name. */
        name: z.optional(text),
        kubeconfig: z.optional(text),
        config: z._default(z.array(text), []),
        wave: z._default(z.int().check(z.gte(0)), 1),
      }),
    )
    .check(z.minLength(1)),
});

/** One cluster of a fleet. Its paths are absolute. */
export interface FleetCluster {
  readonly name: string;
  readonly context: string;
  readonly kubeconfig?: string;
  /** The fleet's config files, followed by the cluster's own files. */
  readonly config: readonly string[];
  readonly wave: number;
}

function refuseRepeats(
  clusters: readonly FleetCluster[],
  place: (index: number) => string,
  hint: string,
): void {
  for (const [index, { name, context, kubeconfig }] of clusters.entries()) {
    const repeats = (other: FleetCluster) =>
      other.name === name || (other.context === context && other.kubeconfig === kubeconfig);
    if (clusters.slice(0, index).some(repeats))
      throw usageError(`${place(index)}: "${name}" is given twice.`, hint);
  }
}

/** Reads the clusters of a fleet file, sorted by wave. */
export async function readFleetFile(file: string): Promise<FleetCluster[]> {
  const document = asSpelled(await readDocument(file));
  const fleet = check(fleetSchema, document);
  const near = (relative: string) => resolve(dirname(file), relative);
  const clusters = fleet.clusters.map(({ context, name = context, kubeconfig, config, wave }) => ({
    name,
    context,
    wave,
    kubeconfig: kubeconfig && near(kubeconfig),
    config: [...fleet.config, ...config].map(near),
  }));
  refuseRepeats(
    clusters,
    (index) => document.place(['clusters', index]),
    'Keep one. If they are different clusters, give each a "name".',
  );
  return clusters.sort((a, b) => a.wave - b.wave);
}

/** A choice among a fleet file's clusters. If both keys are set, a cluster is chosen if it matches either. */
export interface FleetPart {
  /** Only the clusters of these waves. */
  readonly waves?: readonly number[];
  /** Only the clusters with these names. */
  readonly clusters?: readonly string[];
}

export function partOfFleet(fleet: readonly FleetCluster[], { waves, clusters }: FleetPart): FleetCluster[] {
  if (!waves && !clusters) return [...fleet];
  const [names, numbers] = [fleet.map(({ name }) => name), uniq(fleet.map(({ wave }) => wave))];
  for (const name of clusters ?? [])
    if (!names.includes(name)) throw usageError(`The fleet has no cluster "${name}".`, suggest(name, names));
  for (const wave of waves ?? [])
    if (!numbers.includes(wave))
      throw usageError(`The fleet has no wave ${wave}.`, `Valid: ${numbers.join(', ')}.`);
  return fleet.filter(({ name, wave }) => !!clusters?.includes(name) || waves?.includes(wave));
}

/** The fleet that --contexts names: a single wave, with no config files. */
export function fleetOfContexts(contexts: readonly string[]): FleetCluster[] {
  const clusters = contexts.map((context) => ({ name: context, context, config: [], wave: 1 }));
  refuseRepeats(clusters, () => '--contexts', 'Keep one.');
  return clusters;
}
