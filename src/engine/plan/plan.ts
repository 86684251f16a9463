import { uniqBy } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import type { Api } from '../../kube/client/api.js';
import type { Warrant } from '../../kube/client/warrant.js';
import type { Writer } from '../../kube/client/writer.js';
import { keyOf, type KubeObject, type Ref } from '../../kube/objects.js';
import type { Run, WritingRun } from '../../kube/recorder.js';
import type { Workload } from '../../kube/types.js';
import type { Content, Inventory } from '../state/inventory.js';
import type { AskForRepair, Repair } from '../wait/repair.js';
import type { Change, Policy } from './change.js';
import type { Deletion, Target } from './gate.js';
import type { GateFacts } from './losses.js';

/** A plan runs these one after the other, and the steps of each side by side. */
export const PHASES = [
  'record intent',
  'apply',
  'record applied',
  // An operator must still run to take its finalizer off, and a webhook must not outlive its server.
  'release operators',
  // An old quota or network policy may be the very thing that keeps the new pods from turning ready.
  'delete workloads',
  'delete bindings',
  'delete plain',
  'clean up',
  // What an object sets off, such as reboots, would look like a fault of the pods.
  'await side effects',
  'await ready',
  // What sends work to a workload, as routing sends pods to the scheduler.
  'apply when ready',
  // Rights that the old pods used, and what no rollback could bring back with its contents.
  'retire',
  'delete containers',
  'await gone',
  'record result',
] as const;
export type PlanPhase = (typeof PHASES)[number];

/** Why a namespace or CRD must stay, given the UIDs of all that the plan deletes. */
export type KeepRule = (
  api: Api,
  container: KubeObject,
  leaving: ReadonlySet<string>,
) => Promise<string | undefined>;

/** Makes a repair that the wait for a workload has asked for. */
export type Repairer = (api: Writer, workload: Workload, repair: Repair) => Promise<void>;

type Work =
  | {
      readonly type: 'apply';
      readonly change: Change;
      readonly policy: Policy;
      readonly gateFacts: GateFacts;
    }
  /** Puts the object back as it is given here. */
  | { readonly type: 'restore'; readonly gateFacts: GateFacts }
  /** `keep` is asked at the last moment. */
  | { readonly type: 'delete'; readonly target: Deletion; readonly keep?: KeepRule }
  /** Gives the object up, and leaves it running. */
  | { readonly type: 'orphan' }
  /** Reports an object that the gate has kept. */
  | { readonly type: 'keep'; readonly reason: string }
  /** A write of the caller's own. `perform` gets the object as the plan last wrote it. */
  | { readonly type: 'task'; readonly perform: (run: WritingRun, live: KubeObject) => Promise<void> }
  /** `until` gets the object as the plan last wrote it, and can only read. It can `ask` for a repair if the step has `repair`. */
  | {
      readonly type: 'wait';
      readonly until: (run: Run, live: KubeObject, ask?: AskForRepair) => Promise<unknown>;
      readonly repair?: Repairer;
    }
  /** Deletes what the component's pods made, or with `spare` does that to it instead. */
  | {
      readonly type: 'sweep';
      readonly find: (api: Api) => Promise<KubeObject[]>;
      readonly warrantFor: (found: KubeObject) => Warrant<'delete'>;
      readonly spare?: (api: Writer, found: KubeObject) => Promise<void>;
    }
  /** Writes an inventory, which also goes on listing those of the `leaving` that did not go. */
  | {
      readonly type: 'record';
      readonly inventory: Inventory;
      readonly content: Content;
      readonly leaving?: readonly Target[];
      readonly ends?: boolean;
    };

export type Step = Work & {
  readonly id: string;
  readonly phase: PlanPhase;
  /** Absent for a wait on someone else's object, which the report leaves out. */
  readonly component?: string;
  readonly object: KubeObject;
  /** The steps that must have succeeded first. Those that the plan lacks do not count. */
  readonly needs?: readonly string[];
  /** The steps that need this one. */
  readonly blocks?: readonly string[];
};

/** All that a run will do. Deploys, canaries, rollbacks and removals each run one, and previews read it. */
export interface Plan {
  readonly steps: readonly Step[];
  /** A rollback follows any failure, so the plan does not go on past a failed delete. */
  readonly atomic: boolean;
}

export function stepId(verb: string, subject: KubeObject | Ref): string {
  return `${verb} ${keyOf(subject)}`;
}

/** Joins steps from several sources. Of two with one ID the first counts, which is how a step is moved. */
export function planOf(sources: readonly (readonly Step[])[], atomic = false): Plan {
  const steps = uniqBy(sources.flat(), ({ id }) => id);
  const edges = steps.flatMap(({ id, blocks = [] }) => blocks.map((blocked) => ({ id, blocked })));
  const blockers = groupBy(edges, ({ blocked }) => blocked);
  const needsOf = ({ id, needs = [] }: Step) => [
    ...needs,
    ...(blockers.get(id) ?? []).map((edge) => edge.id),
  ];
  return { steps: steps.map((step) => ({ ...step, needs: needsOf(step) })), atomic };
}
