import type { Api } from '../kube/client/api.js';
import type { Informer } from '../kube/client/informer.js';
import type { KubeObject } from '../kube/objects.js';
import type { Workload } from '../kube/types.js';
import type { Recorder } from './recorder.js';
import type { Inventory, JournalEntry } from './state/inventory.js';

/** An object that a component wants. How to wait for it follows from its kind. */
export interface Waitable {
  readonly component: string;
  readonly object: KubeObject;
  /** The keys of the objects that must be in place first. */
  readonly needs: readonly string[];
  /** If someone else has it, theirs is used and left as it is. */
  readonly shared?: boolean;
  /** The user wrote or patched it, so the server checks it before the first write. */
  readonly custom?: boolean;
  /** An autoscaler among the wanted objects sets its replicas. */
  readonly autoscaled?: boolean;
}

/** A live object that is to go. */
export interface Target {
  readonly component: string;
  readonly live: KubeObject;
}

export interface Removal {
  readonly targets: readonly Target[];
  /** The components that go altogether. */
  readonly ending: readonly Inventory[];
}

/** A workload is written only once these others have no pod on these nodes. */
export interface Handover {
  readonly from: readonly Workload[];
  readonly nodes: readonly string[];
}

/** What the stack knows about one workload's pods. */
export interface RolloutRules {
  /** How long a running pod may lack its readiness gates. */
  readonly gatePatienceMs?: number;
  readonly hints?: { readonly mount?: string; readonly gate?: string; readonly lacking?: string };
  /** Starts to follow what each node needs besides a ready pod. The result names what a node still lacks. */
  readonly followNodes?: (informer: Informer) => (node: string) => string | undefined;
}

/** The rules of the stack, of which the engine itself knows nothing. */
export interface Rules {
  /** Whether an object that is not tasd's comes from an install that --adopt is meant for. */
  inherited(live: KubeObject, others?: readonly KubeObject[]): boolean;
  /** Whether the stack's own pods left this object, so that it may go with its namespace or CRD. */
  residue(live: KubeObject): boolean;
  /** Whether `old` and its pods must be gone before `wanted` is written. */
  displaces(wanted: KubeObject, old: KubeObject): boolean;
  /** What must make way before `change` is undone, in a rollback of all `changes`. */
  handback(run: Run, change: JournalEntry, changes: readonly JournalEntry[]): Promise<Handover | undefined>;
  /** Holds an object back until it may be written, and returns it as it should be by then. */
  gate(run: Run, object: KubeObject): Promise<KubeObject>;
  rollout(workload: Workload): RolloutRules;
  /** Waits for what applying or deleting the object sets off elsewhere. */
  settle(run: Run, object: KubeObject, state: 'applied' | 'deleted'): Promise<void>;
  /** Clears up after the workloads of a removal, once their deletion is under way. */
  sweep(run: Run, removal: Removal): Promise<void>;
}

export interface Run {
  readonly api: Api;
  readonly recorder: Recorder;
  readonly rules: Rules;
}
