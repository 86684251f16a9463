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

/** A plan runs these phases one after the other. The steps within a phase run side by side. */
export const PHASES = [
  'record intent',
  // Writes and prunes what postponed objects wait for, such as a webhook's server.
  'clear the way',
  'await clear way',
  'apply',
  'record applied',
  // What a workload operates or intercepts is deleted first, and then the webhooks and APIServices. An operator must
  // still run to remove its finalizer, and a webhook must not outlive its server.
  'release operators',
  // Pruning comes before the waits, since an old quota or network policy may keep the new pods from turning ready.
  'delete workloads',
  'delete bindings',
  'delete plain',
  'clean up',
  // Waits for what an object sets off, such as node reboots. Those would otherwise look like a fault of the pods.
  'await side effects',
  'await ready',
  // Applies the objects that send work to a workload, as routing sends pods to the scheduler.
  'apply when ready',
  // Removes the permissions that the old pods used, and the volumes, whose contents no undo could bring back.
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
  /**
   * Deletes the object. `keep` is asked just before, and may give a reason to keep it after all. With `onlyIf`, the
   * step brings a later deletion forward if that is called for.
   */
  | {
      readonly type: 'delete';
      readonly target: Deletion;
      readonly keep?: KeepRule;
      readonly onlyIf?: (api: Api) => Promise<boolean>;
    }
  /** Gives the object up for `remove --orphan`, and leaves it running. */
  | { readonly type: 'orphan' }
  /** Reports an object that the gate has kept. */
  | { readonly type: 'keep'; readonly reason: string }
  /**
   * Runs a write that the caller supplies. `perform` gets the object as the plan last wrote it. `preview` records what
   * it would do.
   */
  | {
      readonly type: 'task';
      readonly perform: (run: WritingRun, live: KubeObject) => Promise<void>;
      readonly preview?: (run: Run) => Promise<void>;
    }
  /**
   * Waits for `until`, which gets the object as the plan last wrote it, and can only read. It can `ask` for a repair
   * if the step has `repair`.
   */
  | {
      readonly type: 'wait';
      readonly until: (run: Run, live: KubeObject, ask?: AskForRepair) => Promise<unknown>;
      readonly repair?: Repairer;
    }
  /**
   * Deletes the objects that the component's pods made, such as NRTs. If `insteadOfDelete` is given, it is called for each
   * object instead.
   */
  | {
      readonly type: 'sweep';
      readonly find: (api: Api) => Promise<KubeObject[]>;
      readonly warrantFor: (found: KubeObject) => Warrant<'delete'>;
      readonly insteadOfDelete?: (api: Writer, found: KubeObject) => Promise<void>;
    }
  /** Writes an inventory. It goes on listing each of the `leaving` objects that was not deleted after all. */
  | {
      readonly type: 'record';
      readonly inventory: Inventory;
      readonly content: Content;
      readonly leaving?: readonly Target[];
      /** The component is removed completely. */
      readonly removesComponent?: boolean;
    };

export type Step = Work & {
  readonly id: string;
  readonly phase: PlanPhase;
  /** Absent for a wait on someone else's object, which the report leaves out. */
  readonly component?: string;
  readonly object: KubeObject;
  /** The IDs of the steps that must succeed first. An ID that is not in the plan is ignored. */
  readonly needs?: readonly string[];
  /** The IDs of the steps that must wait for this step. */
  readonly blocks?: readonly string[];
  /** Whether a write that failed with this error is repeated until the deadline. */
  readonly outwaits?: (error: unknown) => boolean;
};

/** All that a run will do. A deploy, a canary, an undo and a removal each run a plan, and a preview reads the plan. */
export interface Plan {
  readonly steps: readonly Step[];
  /** An undo follows any failure, so the plan does not go on past a failed delete. */
  readonly atomic: boolean;
}

export function stepId(verb: string, subject: KubeObject | Ref): string {
  return `${verb} ${keyOf(subject)}`;
}

/**
 * Joins steps from several sources into a plan. If two steps have the same ID, the first counts. So an earlier source
 * can move a step to another phase.
 */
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
