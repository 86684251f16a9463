import { uniqBy } from 'es-toolkit';
import { findingsOf } from '../base/errors.js';
import { asProblem, type Problem } from '../base/finding.js';
import type { Api } from './client/api.js';
import type { Writer } from './client/writer.js';
import { describe, keyOf, type KubeObject, type Ref, refOf } from './objects.js';

export type Action =
  'created' | 'configured' | 'unchanged' | 'deleted' | 'orphaned' | 'absent' | 'kept' | 'skipped' | 'failed';

/** What a run did, or would do, to one object. */
export interface ObjectResult {
  readonly component: string;
  readonly apiVersion: string;
  readonly kind: string;
  /** Empty for a cluster-scoped object. */
  readonly namespace: string;
  readonly name: string;
  readonly action: Action;
  /** The reason for the action, where the action alone does not explain it. */
  readonly reason?: string;
  /** A unified diff, in a plan. */
  readonly diff?: string;
}

export type RunEvent =
  | { readonly type: 'context'; readonly context: string; readonly server: string }
  | { readonly type: 'object'; readonly object: ObjectResult }
  /** The state of something that takes time. `brief` is a shorter subject; `status` is absent at the end. */
  | { readonly type: 'progress'; readonly subject: string; readonly brief?: string; readonly status?: string }
  | { readonly type: 'info' | 'warning' | 'request'; readonly message: string }
  /** Flags set these `settings`, but they make no difference to a run of these `components`. */
  | { readonly type: 'unused'; readonly settings: readonly string[]; readonly components: readonly string[] }
  /** What the command of `maintain --exec` printed for a node. */
  | { readonly type: 'output'; readonly node: string; readonly message: string };

/** Collects what happens in a run, and passes it on as events. */
export class Recorder {
  private readonly results = new Map<string, ObjectResult>();
  private readonly problems: Problem[] = [];
  private readonly warned = new Set<string>();
  /** The tool that manages the objects which the run looks at, if that tool is not tasd. */
  managedBy?: string;

  constructor(readonly emit: (event: RunEvent) => void = () => undefined) {}

  get objects(): ObjectResult[] {
    return [...this.results.values()];
  }

  get errors(): Problem[] {
    return uniqBy(this.problems, ({ message }) => message).map(asProblem);
  }

  get warnings(): string[] {
    return [...this.warned];
  }

  get ok(): boolean {
    return this.problems.length === 0;
  }

  /** Reserves the object's place in the report. The object counts as skipped until a result is recorded for it. */
  expect(component: string, subject: KubeObject | Ref): void {
    if (!this.results.has(keyOf(subject))) this.store(component, subject, 'skipped');
  }

  record(
    component: string,
    subject: KubeObject | Ref,
    action: Action,
    more?: Pick<ObjectResult, 'reason' | 'diff'>,
  ): void {
    // A run that plans twice finds the objects that it has just written unchanged. The first result is kept.
    if (
      action === 'unchanged' &&
      /^(created|configured|unchanged)$/.test(this.results.get(keyOf(subject))?.action ?? '')
    )
      return;
    this.emit({ type: 'object', object: this.store(component, subject, action, more) });
  }

  readonly fail = (error: unknown): void => {
    this.problems.push(...findingsOf(error));
  };

  failObject(component: string, subject: KubeObject | Ref, error: unknown): void {
    this.fail(error);
    this.record(component, subject, 'failed');
  }

  readonly warn = (message: string): void => {
    if (this.warned.has(message)) return;
    this.warned.add(message);
    this.emit({ type: 'warning', message });
  };

  readonly info = (message: string): void => {
    this.emit({ type: 'info', message });
  };

  /** Runs `work`, and emits each status that it reports as a progress event. */
  async track<T>(
    about: string | KubeObject | Ref,
    work: (report: (status: string) => void) => Promise<T>,
  ): Promise<T> {
    const subject = typeof about === 'string' ? about : describe(about);
    const brief = typeof about === 'string' ? about : describe({ ...refOf(about), namespace: undefined });
    let last: string | undefined;
    try {
      return await work((status) => {
        if (status !== last) this.emit({ type: 'progress', subject, brief, status: (last = status) });
      });
    } finally {
      if (last !== undefined) this.emit({ type: 'progress', subject });
    }
  }

  private store(component: string, subject: KubeObject | Ref, action: Action, more = {}): ObjectResult {
    const { apiVersion, kind, namespace = '', name } = refOf(subject);
    const result = { component, apiVersion, kind, namespace, name, action, ...more };
    this.results.set(keyOf(subject), result);
    return result;
  }
}

/** What every step of an operation has: a client that can only read, and where to report. */
export interface Run {
  readonly api: Api;
  readonly recorder: Recorder;
}

/** A run whose client can also write. Code that only waits gets a plain `Run`. */
export interface WritingRun extends Run {
  readonly api: Writer;
}
