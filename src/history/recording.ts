import { isDeepStrictEqual } from 'node:util';
import { asJson } from '../base/data.js';
import { all, messageOf } from '../base/errors.js';
import { VERSION } from '../base/version.js';
import { type Step, stepId } from '../engine/plan/plan.js';
import type { Run } from '../engine/recorder.js';
import { inventoryObject } from '../engine/state/inventory.js';
import { HISTORY_COMPONENT } from '../engine/state/ownership.js';
import type { Api } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import { CONFIG_MAP, SECRET } from '../kube/kinds.js';
import type { Draft } from './draft.js';
import { currentOf, type Revision, trimmed } from './format.js';
import { warnUnrecorded } from './installed.js';
import { masked } from './masking.js';
import { digestOf } from './parts.js';
import { chunksIn, deleteChunks, type History, pack, writeChunks, writeHistory } from './store.js';

export const UNRECORDED =
  'No revision is recorded, so "config get" and --reuse-config will not know of this run';

/** The authenticated user. The review is stored nowhere, so it goes as a dry run. Before 1.28 it is in beta. */
export async function readUser(api: Api, versions = ['v1', 'v1beta1']): Promise<string> {
  const [version, ...older] = versions;
  if (!version) return 'unknown';
  const apiVersion = `authentication.k8s.io/${version}`;
  const review = await api
    .send<{ status: { userInfo?: { username?: string } } }>({
      method: 'POST',
      path: `/apis/${apiVersion}/selfsubjectreviews`,
      query: { dryRun: 'All' },
      action: 'ask who the user is',
      body: { apiVersion, kind: 'SelfSubjectReview' },
    })
    .catch(when([403, 404], undefined));
  return review?.status.userInfo?.username ?? readUser(api, older);
}

/** One run's entry in the history: pending before its first write, and settled after its last. */
export class Recording {
  /** The number of the revision that this run is, once it is in the index. */
  private number?: number;
  private trimming?: Promise<unknown>;

  constructor(
    private history: History,
    private readonly draft: Draft,
    private readonly about: Pick<Revision, 'user' | 'rollbackTo'> & { readonly keep: number },
  ) {}

  /** For the first plan of the run. An unchanged run has none. */
  get steps(): Step[] {
    const object = inventoryObject(HISTORY_COMPONENT);
    const perform = (run: Run) => this.begin(run).catch(warnUnrecorded(run.recorder, UNRECORDED));
    return this.draft.isNew
      ? [{ type: 'task', id: stepId('record', object), phase: 'record intent', object, perform }]
      : [];
  }

  /** An unchanged run settles the one before it: `proved` says that it saw that one's objects ready. */
  async finish({ api, recorder }: Run, outcome: Revision['outcome'], proved: boolean): Promise<void> {
    const current = currentOf(this.history.revisions);
    const { isNew, coversCurrent } = this.draft;
    const confirms =
      !isNew && coversCurrent && outcome === 'deployed' && (current?.outcome === 'pending' || proved);
    const outcomeOf = (each: Revision) => {
      if (each.revision === (this.number ?? (confirms ? current?.revision : undefined))) return outcome;
      return each.outcome === 'pending' && each.revision <= (current?.revision ?? 0)
        ? 'failed'
        : each.outcome;
    };
    const settled = (revisions: readonly Revision[]) =>
      revisions.map((each) => ({ ...each, outcome: outcomeOf(each) }));
    const { revisions } = this.history;
    const kept = (among: readonly Revision[]) =>
      this.number ? trimmed(settled(among), this.about.keep) : settled(among);
    await this.trimming;
    await all([
      writeHistory(api, this.history, kept),
      deleteChunks(api, chunksIn(trimmed(revisions, this.about.keep)), kept(revisions)),
    ]).catch(warnUnrecorded(recorder, UNRECORDED));
  }

  private async begin({ api, recorder }: Run): Promise<void> {
    const { user, rollbackTo, keep } = this.about;
    const { changes, unrecorded, fresh } = this.draft;
    const revision = (this.history.revisions.at(-1)?.revision ?? 0) + 1;
    const parts = { ...this.draft.parts };
    const stores = [...fresh].map(([name, { part, fromFile }]) => {
      const open = masked(part);
      const [chunks, secrets] = [pack(open), isDeepStrictEqual(open, asJson(part)) ? [] : pack(part)];
      const ref = {
        revision,
        chunks: chunks.length,
        secretChunks: secrets.length,
        digest: digestOf(part),
        fromFile,
      };
      parts[name] = ref;
      const noValues = warnUnrecorded(
        recorder,
        `The revision lacks the values of ${name}'s Secrets, so a rollback will leave those as they are`,
      );
      return all([
        writeChunks(api, CONFIG_MAP, name, ref, chunks),
        writeChunks(api, SECRET, name, ref, secrets).catch(noValues),
      ]);
    });
    const time = new Date().toISOString().replace(/\.\d+/, '');
    const entry: Revision = {
      revision,
      time,
      user,
      tasdVersion: VERSION,
      outcome: 'pending',
      changes,
      rollbackTo,
      parts,
      unrecorded,
    };
    const earlier = (revisions: readonly Revision[]) => revisions.filter((each) => each.revision < revision);
    const add = async () => {
      this.history = await writeHistory(api, this.history, (revisions) => [...earlier(revisions), entry]);
    };
    try {
      await all([add(), ...stores]);
    } catch (error) {
      // A revision without its parts would mislead.
      this.history = { ...this.history, revisions: earlier(this.history.revisions) };
      throw error;
    }
    this.number = revision;
    // Old parts go while the run is at work, so that they cost it no round trip.
    const { revisions } = this.history;
    this.trimming = deleteChunks(api, chunksIn(revisions), trimmed(revisions, keep)).catch(
      (error: unknown) => {
        recorder.warn(`Old revisions could not be deleted. ${messageOf(error)}`);
      },
    );
  }
}
