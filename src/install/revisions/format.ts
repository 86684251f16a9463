import * as z from 'zod/mini';
import { command } from '../../base/command.js';
import { failure, type Failure } from '../../base/errors.js';
import type { Waitable } from '../../engine/waitable.js';
import type { KubeObject } from '../../kube/objects.js';
import { DISTRIBUTIONS } from '../../kubelet/distribution.js';
import { fleetRunSchema } from '../../stack/command/fleet-run.js';
import type { Flat } from '../../stack/config/paths.js';

export const HISTORY_FORMAT = 2;

/** Where one component's part is stored. Revisions that have the same part share it. */
const partRefSchema = z.object({
  /** The revision that stored it. */
  revision: z.int(),
  /** How many ConfigMaps hold it, with its Secrets' values masked. Only format 1 has any. */
  chunks: z.int(),
  /** How many Secrets hold it. */
  secretChunks: z.int(),
  /** A hash of it, with its Secrets' values masked. */
  digest: z.string(),
  /** It came from a config file. */
  fromFile: z.boolean(),
  /** Its `history.keep`, if it has one. */
  keep: z.optional(z.int()),
});

const revisionSchema = z.object({
  revision: z.int(),
  time: z.string(),
  user: z.string(),
  tasdVersion: z.string(),
  outcome: z.enum(['deployed', 'failed', 'rolled back', 'pending']),
  changes: z.array(z.string()),
  /** The revision that it returned to. */
  rollbackTo: z.optional(z.int()),
  /** The run on a fleet that made it. With `rollbackTo`, the run that it undid. */
  fleetRun: z.optional(fleetRunSchema),
  /** The components that were removed while it was current. A removal has no revision of its own. */
  removedSince: z.optional(z.array(z.string())),
  /** The pools that the run was confined to. */
  pools: z.optional(z.array(z.string())),
  /** The distribution that the nodes showed. Later runs keep to it. */
  distribution: z.optional(z.enum(DISTRIBUTIONS)),
  parts: z.record(z.string(), partRefSchema),
  /** The parts that no run has succeeded with, each as `component` or `component/pool`. tasd 0.2.0 did not store this. */
  unproven: z.optional(z.array(z.string())),
  /** Its run did not wait, and so showed only whether the server accepts its parts. */
  unwaited: z.optional(z.boolean()),
  /** It is a canary that has not passed. Only some nodes got its config, so it is not current. */
  onTrial: z.optional(z.boolean()),
  /** Components that were installed, but of which there is no part. */
  unrecorded: z.array(z.string()),
});

export const revisionsSchema = z.array(revisionSchema);
export type PartRef = z.output<typeof partRefSchema>;
export type Revision = z.output<typeof revisionSchema>;

/** What was declared for one component, and the objects that it gave. */
export interface Part {
  /** Those that concern it and are not the default. */
  readonly settings: Flat;
  readonly extras: readonly KubeObject[];
  readonly objects: readonly Omit<Waitable, 'needs'>[];
}

/** The revision that a run would record, and the parts that it must store for that. */
export interface Draft extends Pick<
  Revision,
  'parts' | 'unrecorded' | 'changes' | 'rollbackTo' | 'fleetRun' | 'pools' | 'distribution'
> {
  readonly fresh: ReadonlyMap<string, { readonly part: Part; readonly fromFile: boolean }>;
  /** Whether it differs from the current revision, or the run writes anything. */
  readonly isNew: boolean;
  /** Whether the run looks at all that the current revision changed. */
  readonly coversCurrent: boolean;
  /** The components that the run deploys. */
  readonly included: readonly string[];
  /** Those among them of which it writes an object. */
  readonly written: readonly string[];
  /** How many revisions to keep, if the run's own config says. */
  readonly keep?: number;
}

/** How many revisions a part's config asks to keep, if it does. */
export function keepOf({ settings }: Part): number | undefined {
  const keep = settings['history.keep'];
  return typeof keep === 'number' ? keep : undefined;
}

/** The last revision that left something in the cluster, be it only on a canary's nodes. */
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
 * Where a rollback goes that names no revision: to the good one before the current. After a rollback it goes
 * to the same place again, so that a rerun finishes that rollback and never undoes it.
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
