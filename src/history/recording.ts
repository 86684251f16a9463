import { mapValues, pick, takeRightWhile } from 'es-toolkit';
import { canonical } from '../base/data.js';
import { all, failure } from '../base/errors.js';
import { VERSION } from '../base/version.js';
import { DEFAULT_CONFIG } from '../config/config.js';
import { type Step, stepId } from '../engine/plan/plan.js';
import type { Run } from '../engine/recorder.js';
import { inventoryObject } from '../engine/state/inventory.js';
import { HISTORY_COMPONENT } from '../engine/state/ownership.js';
import type { Api } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import { deleteChunks, pack, unusedChunks, writeChunks } from './chunks.js';
import { currentOf, type Draft, keepOf, type Revision, trimmed } from './format.js';
import { migrate } from './migration.js';
import { digestOf } from './parts.js';
import { type History, writeIndex } from './store.js';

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

/** The most that any component's config asks for, so that a run on one does not shorten another's history. */
function installedKeep(current: Revision | undefined): number {
  const declared = Object.values(current?.parts ?? {}).flatMap(({ keep }) => keep ?? []);
  return declared.length > 0 ? Math.max(...declared) : DEFAULT_CONFIG.history.keep;
}

function isSameRun(a: Revision, b: Revision): boolean {
  const aboutRun = (each: Revision) => canonical(pick(each, ['revision', 'time', 'user', 'changes']));
  return aboutRun(a) === aboutRun(b);
}

/** The revisions with a new entry. It throws if the current one is not the `base` that the entry was drafted from. */
function withEntry(revisions: readonly Revision[], entry: Revision, base: Revision | undefined): Revision[] {
  // The entry is there already if the reply to its write was lost.
  const others = revisions.filter((each) => !isSameRun(each, entry));
  const isNext = others.every(({ revision }) => revision < entry.revision);
  if (isNext && canonical(currentOf(others)?.parts ?? {}) === canonical(base?.parts ?? {}))
    return [...others, entry];
  throw failure(
    'HistoryChanged',
    'Another run has changed the cluster since this one read it.',
    'Run the command again.',
  );
}

/** The numbers of the current revision, unless it was deployed, and of the killed runs that led up to it. */
function unfinishedIn(revisions: readonly Revision[]): number[] {
  const current = currentOf(revisions);
  if (!current || current.outcome === 'deployed') return [];
  const earlier = revisions.filter(({ revision }) => revision < current.revision);
  return [...takeRightWhile(earlier, ({ outcome }) => outcome === 'pending'), current].map(
    ({ revision }) => revision,
  );
}

/** One run's entry in the history: pending before its first write, and settled after its last. */
export class Recording {
  /** The number of the revision that this run is, once it is in the index. */
  private number?: number;

  constructor(
    private history: History,
    private readonly draft: Draft,
    private readonly user: string,
    /** Whether the run takes over an unfinished canary, so that its undo takes back the earlier runs too. */
    private readonly resumesCanary = false,
  ) {}

  /** For the first plan of the run. An unchanged run has none. */
  get steps(): Step[] {
    const object = inventoryObject(HISTORY_COMPONENT);
    const perform = ({ api }: Run) => this.begin(api);
    return this.draft.isNew
      ? [{ type: 'task', id: stepId('record', object), phase: 'record intent', object, perform }]
      : [];
  }

  /** An unchanged run settles the one before it: `proved` says that it saw that one's objects ready. */
  async finish(api: Api, outcome: Revision['outcome'], proved: boolean): Promise<void> {
    const { revisions, chunks } = this.history;
    const current = currentOf(revisions);
    const { isNew, coversCurrent } = this.draft;
    // The run ended before it had recorded anything, and so before it had changed anything.
    if (isNew && !this.number) return;
    const confirms = coversCurrent && outcome === 'deployed' && (current?.outcome === 'pending' || proved);
    const undone =
      this.resumesCanary && coversCurrent && outcome === 'rolled back' ? unfinishedIn(revisions) : [];
    const outcomeOf = (each: Revision) => {
      if (undone.includes(each.revision)) return outcome;
      if (each.revision === (this.number ?? (confirms ? current?.revision : undefined))) return outcome;
      const wasKilled = each.outcome === 'pending' && each.revision <= (current?.revision ?? 0);
      return wasKilled ? 'failed' : each.outcome;
    };
    const settle = (among: readonly Revision[]) => {
      const settled = among.map((each) => ({ ...each, outcome: outcomeOf(each) }));
      return this.number ? trimmed(settled, this.draft.keep ?? installedKeep(current)) : settled;
    };
    await all([
      writeIndex(api, this.history, settle),
      deleteChunks(api, unusedChunks(chunks, settle(revisions))),
    ]);
  }

  private async begin(api: Api): Promise<void> {
    const { fresh } = this.draft;
    const history = await migrate(api, this.history);
    const revision = (history.revisions.at(-1)?.revision ?? 0) + 1;
    const stored = currentOf(history.revisions)?.parts ?? {};
    const packed = [...fresh].map(([name, { part, fromFile }]) => {
      const chunks = pack(part);
      const ref = {
        revision,
        chunks: 0,
        secretChunks: chunks.length,
        digest: digestOf(part),
        fromFile,
        keep: keepOf(part),
      };
      return { name, chunks, ref };
    });
    const parts = {
      // The migration may have moved a part that this revision shares.
      ...mapValues(this.draft.parts, (ref, name) => ({ ...ref, ...stored[name], fromFile: ref.fromFile })),
      ...Object.fromEntries(packed.map(({ name, ref }) => [name, ref])),
    };
    const time = new Date(api.now()).toISOString().replace(/\.\d+/, '');
    const about = { revision, time, user: this.user, tasdVersion: VERSION };
    const entry: Revision = {
      ...about,
      outcome: 'pending',
      ...pick(this.draft, ['changes', 'rollbackTo', 'fleetRun', 'pools', 'unrecorded']),
      parts,
    };
    const indexing = writeIndex(api, history, (revisions) =>
      withEntry(revisions, entry, currentOf(history.revisions)),
    );
    const [index] = await all([
      indexing,
      ...packed.map(({ name, chunks }) => writeChunks(api, name, revision, chunks, indexing)),
    ]);
    this.history = { ...history, ...index };
    this.number = revision;
  }
}
