import { mapValues, omit, pick, union } from 'es-toolkit';
import { canonical } from '../../base/data.js';
import { all, failure } from '../../base/errors.js';
import { VERSION } from '../../base/version.js';
import { type Step, stepId } from '../../engine/plan/plan.js';
import { inventoryObject } from '../../engine/state/inventory.js';
import { HISTORY_COMPONENT } from '../../engine/state/ownership.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { DEFAULT_CONFIG } from '../../stack/config/config.js';
import { deleteChunks, pack, unusedChunks, writeChunks } from './chunks.js';
import { currentOf, type Draft, keepOf, latestOf, type Revision } from './format.js';
import { migrate, needsMigration } from './migration.js';
import { disproved, entriesFor, sharingProofs, stillUnproven, trimmed, unprovenIn } from './outcomes.js';
import { digestOf } from './parts.js';
import { type History, writeIndex } from './store.js';

/** Reads the authenticated user's name. Before Kubernetes 1.28, SelfSubjectReview is served only as v1beta1. */
export async function readUser(api: Api, versions = ['v1', 'v1beta1']): Promise<string> {
  const [version, ...older] = versions;
  if (!version) return 'unknown';
  const apiVersion = `authentication.k8s.io/${version}`;
  const review = await api
    .dryRun<{ status: { userInfo?: { username?: string } } }>({
      method: 'POST',
      path: `/apis/${apiVersion}/selfsubjectreviews`,
      action: 'ask who the user is',
      body: { apiVersion, kind: 'SelfSubjectReview' },
    })
    .catch(when([403, 404], undefined));
  return review?.status.userInfo?.username ?? readUser(api, older);
}

/** The highest `history.keep` of any component, so that a run on one component does not shorten another's history. */
function installedKeep(current: Revision | undefined): number {
  const declared = Object.values(current?.parts ?? {}).flatMap(({ keep }) => keep ?? []);
  return declared.length > 0 ? Math.max(...declared) : DEFAULT_CONFIG.history.keep;
}

function isSameRun(a: Revision, b: Revision): boolean {
  const aboutRun = (each: Revision) => canonical(pick(each, ['revision', 'time', 'user', 'changes']));
  return aboutRun(a) === aboutRun(b);
}

/**
 * Appends a new entry to the revisions. It throws if the current revision is not `base`, which the entry was drafted
 * from.
 */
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

function task(verb: string, work: (api: Writer) => Promise<void>): Step {
  const object = inventoryObject(HISTORY_COMPONENT);
  return {
    type: 'task',
    id: stepId(verb, object),
    phase: 'record intent',
    object,
    perform: ({ api }) => work(api),
  };
}

/** One run's entry in the history: it is pending before the first write, and gets its outcome after the last. */
export class Recording {
  /** The number of this run's revision, once that is in the index. */
  private number?: number;

  constructor(
    private history: History,
    private readonly draft: Draft,
    private readonly user: string,
    /** Whether the run begins with a canary. */
    private readonly onTrial = false,
  ) {}

  /**
   * The steps that record the pending revision, for the run's first plan. A run that changes nothing records no
   * revision, and only migrates a history of format 1 into Secrets.
   */
  get steps(): Step[] {
    if (this.draft.isNew) return [task('record', (api) => this.begin(api))];
    const moving = task('migrate', async (api) => {
      this.history = await migrate(api, this.history);
    });
    return needsMigration(this.history) ? [moving] : [];
  }

  /** The step that makes the run's revision current, for the plan that follows a canary. */
  get promotion(): Step[] {
    const promote = (each: Revision) => (each.revision === this.number ? omit(each, ['onTrial']) : each);
    const promoting = task('promote', async (api) => {
      const index = await writeIndex(api, this.history, (revisions) => revisions.map(promote));
      this.history = { ...this.history, ...index };
    });
    return [promoting];
  }

  /**
   * Records the outcome. A run that changes nothing has no revision, and gives its outcome to the current revision.
   * `waited` says that the run waited for its objects, and `unready` names the components for which the wait failed.
   */
  async finish(
    api: Writer,
    outcome: Revision['outcome'],
    waited: boolean,
    unready: readonly string[],
  ): Promise<void> {
    const { revisions, chunks } = this.history;
    const current = currentOf(revisions);
    const { isNew, coversCurrent } = this.draft;
    // The run ended before it had recorded anything, and so before it had changed anything.
    if (isNew && !this.number) return;
    // A killed run did not fail. So a run that completes it proves its parts without a wait, as the killed run would
    // have.
    const proves =
      waited || currentOf(revisions.filter((each) => each.revision !== this.number))?.outcome === 'pending';
    const own = this.number ?? (outcome === 'deployed' ? current?.revision : undefined);
    const withOutcome = (each: Revision): Revision => {
      if (each.revision === own) {
        const was = unprovenIn(revisions, each);
        const unproven = outcome === 'deployed' ? stillUnproven(revisions, was, this.draft, proves) : was;
        const isNews = !!this.number || unproven.length < was.length;
        const proven = isNews ? { ...each, unproven, unwaited: !waited || undefined } : each;
        if (this.number ?? (coversCurrent && proves)) return { ...proven, outcome };
        return { ...proven, outcome: each.outcome === 'pending' ? 'failed' : each.outcome };
      }
      const wasKilled = each.outcome === 'pending' && each.revision <= (latestOf(revisions)?.revision ?? 0);
      if (!wasKilled) return each;
      // The undo of a canary also undoes the killed canaries that it resumed.
      return {
        ...each,
        outcome: each.onTrial && this.onTrial && outcome === 'rolled back' ? outcome : 'failed',
      };
    };
    const withOutcomes = (among: readonly Revision[]) => {
      const ran = among.find(({ revision }) => revision === this.number) ?? current;
      const judged = disproved(sharingProofs(among.map(withOutcome)), ran, entriesFor(this.draft, unready));
      return this.number ? trimmed(judged, this.draft.keep ?? installedKeep(current)) : judged;
    };
    await all([
      writeIndex(api, this.history, withOutcomes),
      deleteChunks(api, unusedChunks(chunks, withOutcomes(revisions))),
    ]);
  }

  private async begin(api: Writer): Promise<void> {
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
    const changed = this.draft.included.filter((name) => fresh.has(name));
    const time = new Date(api.now()).toISOString().replace(/\.\d+/, '');
    const about = { revision, time, user: this.user, tasdVersion: VERSION };
    const entry: Revision = {
      ...about,
      outcome: 'pending',
      ...pick(this.draft, ['changes', 'rollbackTo', 'fleetRun', 'pools', 'unrecorded', 'distribution']),
      parts,
      unproven: union(
        unprovenIn(history.revisions, currentOf(history.revisions)),
        entriesFor(this.draft, changed),
      ),
      ...(this.onTrial && { onTrial: true }),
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
