import { uniqBy } from 'es-toolkit';
import { omit } from '../base/data.js';
import { all, findingsOf } from '../base/errors.js';
import { COMPONENT_NAMES } from '../components/registry.js';
import type { Recorder, Run } from '../engine/recorder.js';
import { readInventory } from '../engine/state/inventory.js';
import { isInstalled } from '../engine/state/recovery.js';
import type { Api } from '../kube/client/api.js';
import { keyOf } from '../kube/objects.js';
import { currentOf, type Part, type Revision } from './format.js';
import { chunksIn, deleteChunks, listChunks, readHistory, readPart, writeHistory } from './store.js';

/** The components that have an inventory. */
export async function listInstalled(api: Api, names: readonly string[] = COMPONENT_NAMES): Promise<string[]> {
  const inventories = await all(names.map((name) => readInventory(api, name, true)));
  return inventories.filter(isInstalled).map(({ component }) => component);
}

/** A revision's parts by component. */
export async function readParts(api: Api, { parts }: Revision, secrets: boolean): Promise<Map<string, Part>> {
  const refs = Object.entries(parts);
  return new Map(
    await all(refs.map(async ([name, ref]) => [name, await readPart(api, name, ref, secrets)] as const)),
  );
}

/** What the cluster was last given. */
export interface Current {
  readonly revision?: Revision;
  readonly parts: ReadonlyMap<string, Part>;
  /** Installed, but not by a run that recorded it. */
  readonly unrecorded: readonly string[];
}

/** A component's part counts even if someone deleted its inventory. */
export async function readCurrent(api: Api, secrets: boolean): Promise<Current> {
  const [{ revisions }, installed] = await all([readHistory(api), listInstalled(api)]);
  const revision = currentOf(revisions);
  const parts = revision ? await readParts(api, revision, secrets) : new Map<string, Part>();
  return { revision, parts, unrecorded: installed.filter((name) => !parts.has(name)) };
}

/** Deletes the parts of those components that are gone, and the whole history with the last of them. */
export async function forget({ api, recorder }: Run, components: readonly string[]): Promise<void> {
  const work = async () => {
    const [history, installed] = await all([readHistory(api), listInstalled(api)]);
    const gone =
      installed.length === 0 ? COMPONENT_NAMES : components.filter((name) => !installed.includes(name));
    const without = (each: Revision): Revision => ({
      ...each,
      outcome: each.outcome === 'pending' ? 'failed' : each.outcome,
      parts: omit(each.parts, gone),
      unrecorded: [...each.unrecorded, ...gone.filter((name) => name in each.parts)],
    });
    const [left, listed] = await all([
      writeHistory(api, history, (revisions) => (installed.length === 0 ? [] : revisions.map(without))),
      gone.length > 0 ? listChunks(api, gone) : [],
    ]);
    await deleteChunks(api, uniqBy([...listed, ...chunksIn(history.revisions)], keyOf), left.revisions);
  };
  await work().catch(warnUnrecorded(recorder, 'The revisions of what was removed stay'));
}

/** For `.catch`: a history that the user may not keep, or that is not tasd's, is no reason to stop. */
export function warnUnrecorded(recorder: Recorder, consequence: string): (error: unknown) => undefined {
  return (error) => {
    const findings = findingsOf(error);
    if (!findings.every(({ reason }) => reason === 'Forbidden' || reason === 'NotOwned')) throw error;
    recorder.warn(`${consequence}. ${findings[0]?.message ?? ''}`);
    return undefined;
  };
}
