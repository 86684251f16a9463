import type { Fact } from '../../base/fact.js';
import type { Policy } from '../../engine/plan/change.js';
import type { Api } from '../../kube/client/api.js';
import type { KubeObject } from '../../kube/objects.js';
import type { FleetRun } from '../../stack/command/fleet-run.js';
import type { Component } from '../../stack/components/registry.js';
import type { RunOptions, Spec } from '../../stack/config/spec.js';
import { EARLIER_INSTALLS } from '../../stack/predecessor.js';
import type { Part, Revision } from '../revisions/format.js';

/**
 * What a run is for. Only `apply` writes. A dry run is refused whenever `apply` would be refused. `diff` and `validate`
 * only report.
 */
export type Purpose = 'apply' | 'dry run' | 'diff' | 'validate';

/** Where a run's config came from. */
export interface Provenance {
  readonly fromFile: boolean;
  /** The paths of the settings that the run gives, even if it sets them to their defaults. */
  readonly paths: readonly string[];
  /** --reset-config was given. */
  readonly resets?: boolean;
  /** The revisions that --reuse-config or a rollback has read. The first of them was the current revision. */
  readonly basedOn?: readonly Revision[];
}

/** What a rollback returns to. */
export interface Restoring {
  readonly target: Revision;
  readonly parts: ReadonlyMap<string, Part>;
  /** The installed components that the revision did not have. */
  readonly retiring: readonly string[];
}

export interface Removing {
  /** Whether the user named `api`, and did not merely include it through `all`. */
  readonly namesApi: boolean;
  /** The selector from --node-selector. The removal is refused if an updater has a different selector. */
  readonly nodeSelector?: Readonly<Record<string, string>>;
}

/** The pipeline's input. A deploy wants its spec's objects, a rollback a revision's objects, and a removal none. */
export interface ChangeRequest {
  readonly spec: Spec;
  readonly options: RunOptions;
  readonly named: readonly Component[];
  /** Only these pools are written or deleted. */
  readonly pools?: readonly string[];
  /** Whether the run covers all updaters. If so, it removes the pools that its config does not have. */
  readonly everyUpdater?: boolean;
  readonly provenance: Provenance;
  /** The fleet run that this run is part of, or that this rollback reverses. The new revision records it. */
  readonly fleetRun?: Fact<FleetRun>;
  readonly restoring?: Restoring;
  readonly removing?: Removing;
  /** The objects that the run probably wants, built without the cluster. They are read while the lock is being taken. */
  readonly likely?: readonly KubeObject[];
  /** For --reuse-config: builds the request again from the installed config, after another run has changed that. */
  readonly renew?: (api: Api) => Promise<Pick<ChangeRequest, 'spec' | 'named' | 'provenance'>>;
}

/**
 * The stages of a run. `canary` tries the updater on a few nodes, `updaters` deploys the updaters ahead of a caching
 * scheduler, `clearing` clears the way for postponed objects as often as it takes, and `whole` does the rest. Each stage changes the cluster, so the next is planned afresh.
 */
export type StageName = 'canary' | 'updaters' | 'clearing' | 'whole';

/** What a run is for, and the stages that it has finished. */
export interface Stages {
  readonly purpose: Purpose;
  readonly done: readonly StageName[];
}

/** What the user has consented to, in the engine's terms. */
export function policyOf({ options, removing }: Pick<ChangeRequest, 'options' | 'removing'>): Policy {
  const { deploy, remove, deleteData, takeOwnership } = options;
  const { adopt } = removing ? remove : deploy;
  return { ...deploy, adopt, deleteData, takeOwnership, earlier: EARLIER_INSTALLS };
}
