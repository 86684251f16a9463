import * as z from 'zod/mini';
import { command } from '../../base/command.js';
import { failure, type Failure } from '../../base/errors.js';
import type { Waitable } from '../../engine/waitable.js';
import type { KubeObject } from '../../kube/objects.js';
import { DISTRIBUTIONS } from '../../kubelet/distribution.js';
import { fleetRunSchema } from '../../stack/command/fleet-run.js';
import type { FlatSettings } from '../../stack/config/paths.js';

export const HISTORY_FORMAT = 2;

/** Where one component's part is stored. Revisions that have the same part share it. */
const partRefSchema = z.object({
  /** The number of the revision that stored the part. */
  revision: z.int(),
  /** How many ConfigMaps hold the part, with its Secrets' values masked. Only format 1 has any. */
  chunks: z.int(),
  /** How many Secrets hold the part. */
  secretChunks: z.int(),
  /** A hash of the part, with its Secrets' values masked. */
  digest: z.string(),
  /** Whether the part's config came from a config file. */
  fromFile: z.boolean(),
  /** The part's `history.keep` setting, if it has that setting. */
  keep: z.optional(z.int()),
});

const revisionSchema = z.object({
  revision: z.int(),
  time: z.string(),
  user: z.string(),
  tasdVersion: z.string(),
  outcome: z.enum(['deployed', 'failed', 'rolled back', 'pending']),
  changes: z.array(z.string()),
  /** For a rollback, the revision that it returned to. */
  rollbackTo: z.optional(z.int()),
  /** The fleet run that made this revision. With `rollbackTo`, it is the fleet run that was rolled back. */
  fleetRun: z.optional(fleetRunSchema),
  /** The components that were removed while this revision was current. A removal has no revision of its own. */
  removedSince: z.optional(z.array(z.string())),
  /** The pools that the run was confined to. */
  pools: z.optional(z.array(z.string())),
  /** The distribution that was detected from the nodes. Later runs reuse it. */
  distribution: z.optional(z.enum(DISTRIBUTIONS)),
  parts: z.record(z.string(), partRefSchema),
  /** The parts that no run has succeeded with, each as `component` or `component/pool`. tasd 0.2.0 did not store this. */
  unproven: z.optional(z.array(z.string())),
  /** Whether the run did not wait for readiness, and so showed only that the server accepts its parts. */
  unwaited: z.optional(z.boolean()),
  /** Whether this is a canary that has not passed. Only some nodes got its config, so it is not the current revision. */
  onTrial: z.optional(z.boolean()),
  /** The components that were installed, but have no part in this revision. */
  unrecorded: z.array(z.string()),
});

export const revisionsSchema = z.array(revisionSchema);
export type PartRef = z.output<typeof partRefSchema>;
export type Revision = z.output<typeof revisionSchema>;

/** One component's share of a revision: its settings and extras, and the objects that were built from them. */
export interface Part {
  /** The settings that concern the component and differ from the defaults. */
  readonly settings: FlatSettings;
  readonly extras: readonly KubeObject[];
  readonly objects: readonly Omit<Waitable, 'needs'>[];
}

/** The revision that a run would record, and the parts that it must store for that. */
export interface Draft extends Pick<
  Revision,
  'parts' | 'unrecorded' | 'changes' | 'rollbackTo' | 'fleetRun' | 'pools' | 'distribution'
> {
  readonly fresh: ReadonlyMap<string, { readonly part: Part; readonly fromFile: boolean }>;
  /** Whether the run needs a new revision: the draft differs from the current revision, or the run changes an object. */
  readonly isNew: boolean;
  /** Whether the run includes everything that the current revision changed. */
  readonly coversCurrent: boolean;
  /** The components that the run deploys. */
  readonly included: readonly string[];
  /** The components of which the run writes an object. */
  readonly written: readonly string[];
  /** How many revisions to keep, if the run's own config says. */
  readonly keep?: number;
}

/** How many revisions a part's config asks to keep, if it does. */
export function keepOf({ settings }: Part): number | undefined {
  const keep = settings['history.keep'];
  return typeof keep === 'number' ? keep : undefined;
}

/** The last revision that left something in the cluster, even if only on a canary's nodes. */
export function latestOf(revisions: readonly Revision[]): Revision | undefined {
  return revisions.findLast(({ outcome }) => outcome !== 'rolled back');
}

/** The revision whose config the cluster was last given. */
export function currentOf(revisions: readonly Revision[]): Revision | undefined {
  return latestOf(revisions.filter(({ onTrial }) => !onTrial));
}

export function revisionNumbered(revisions: readonly Revision[], number: number): Revision {
  const found = revisions.find(({ revision }) => revision === number);
  if (found) return found;
  throw noSuchRevision(`There is no revision ${number}.`);
}

/**
 * The revision that a rollback returns to if the user names none: the last good revision before the current one. After
 * a rollback, it is that rollback's target again, so that a rerun finishes the rollback and never reverses it.
 */
export function rollbackTarget(revisions: readonly Revision[]): Revision {
  const current = latestOf(revisions);
  if (current?.rollbackTo !== undefined)
    return revisions.find(({ revision }) => revision === current.rollbackTo) ?? current;
  const earlier = revisions.findLast(
    ({ revision, outcome }) => outcome === 'deployed' && revision < (current?.revision ?? 0),
  );
  if (earlier) return earlier;
  throw noSuchRevision('There is no good revision before the current one.');
}

function noSuchRevision(message: string): Failure {
  return failure('NoSuchRevision', message, `Run "${command`tasd history`}" for those that are kept.`);
}

export function noHistory(subject = 'this cluster'): Failure {
  const hint = 'If an earlier tasd installed it, deploy once with the config that it had.';
  return failure('NoHistory', `No revision is recorded for ${subject}.`, hint);
}
