import type { Fact } from '../../base/fact.js';
import type { Policy } from '../../engine/plan/change.js';
import type { Api } from '../../kube/client/api.js';
import type { KubeObject } from '../../kube/objects.js';
import type { FleetRun } from '../../stack/command/fleet-run.js';
import type { Component } from '../../stack/components/registry.js';
import type { RunOptions, Spec } from '../../stack/config/spec.js';
import { EARLIER_INSTALLS } from '../../stack/predecessor.js';
import type { Part, Revision } from '../revisions/format.js';

/** Only `apply` writes. A dry run is refused whenever that would be, while `diff` and `validate` only look. */
export type Purpose = 'apply' | 'dry run' | 'diff' | 'validate';

/** How a run's config came about. */
export interface Provenance {
  readonly fromFile: boolean;
  /** The settings that it names, be it to set a default. */
  readonly paths: readonly string[];
  /** --reset-config was given. */
  readonly resets?: boolean;
  /** The revisions that --reuse-config or a rollback has read. The first is the one that was current. */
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
  /** Whether `api` was named, and did not merely come with `all`. */
  readonly namesApi: boolean;
  /** The nodes that the user means. The removal is refused if an updater runs on others. */
  readonly nodeSelector?: Readonly<Record<string, string>>;
}

/** A deploy wants the objects of its spec, a rollback those of a revision, and a removal none. */
export interface ChangeRequest {
  readonly spec: Spec;
  readonly options: RunOptions;
  readonly named: readonly Component[];
  /** Only these pools are written or deleted. */
  readonly pools?: readonly string[];
  /** The run is about all updaters, and so ends the pools that its config no longer has. */
  readonly everyUpdater?: boolean;
  readonly provenance: Provenance;
  /** The run on a fleet that this one is part of, or that it undoes. Its revision gets that mark. */
  readonly fleetRun?: Fact<FleetRun>;
  readonly restoring?: Restoring;
  readonly removing?: Removing;
  /** The objects as far as they are known without the cluster, so that they can be read along with the lock. */
  readonly likely?: readonly KubeObject[];
  /** For --reuse-config: the same request over the config that is installed by now. */
  readonly renew?: (api: Api) => Promise<Pick<ChangeRequest, 'spec' | 'named' | 'provenance'>>;
}

/** A canary, and a caching scheduler's wait for its updaters, each change what the next plan is made from. */
export type StageName = 'canary' | 'updaters' | 'whole';

/** What a run is for, and the stages that it has behind it. */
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
