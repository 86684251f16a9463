import { setTimeout } from 'node:timers/promises';
import { causesOf, Failure } from './errors.js';
import { sentence } from './text.js';

const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 3.6e6 };
const PART = /(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)/g;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** A duration as Go writes it: 90s, 1m30s, 500ms or 0. */
export const DURATION = new RegExp(`^(0|(${PART.source})+)$`);

export function milliseconds(duration: string): number {
  return [...duration.matchAll(PART)].reduce(
    (sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0),
    0,
  );
}

export function formatElapsed(ms: number): string {
  const seconds = Math.round(ms / 1000);
  return seconds < 60 ? `${(ms / 1000).toFixed(1)}s` : `${Math.floor(seconds / 60)}m${seconds % 60}s`;
}

/** Rejects with the signal's own reason, which says whether time ran out or the user interrupted. */
export async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  await setTimeout(Math.min(ms, LONGEST_TIMER_MS), undefined, { signal }).catch(() => undefined);
  signal.throwIfAborted();
}

/** Waits for `work`, or rejects when the signal aborts. The work is not cancelled, since other callers may share it. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason as Error);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** What a wait was still waiting for when its time ran out. */
export interface Outstanding {
  /** Completes "Timed out waiting for ...". */
  readonly what: string;
  readonly hint?: string;
  /** The awaited thing may only be slow, so the timeout's usual hint (to wait longer) is shown as well. */
  readonly maySucceed?: boolean;
  readonly nodes?: readonly string[];
}

class Timeout extends Failure {
  constructor(
    readonly duration: string,
    readonly hint: string,
    outstanding?: Outstanding,
  ) {
    const message = `Timed out after ${duration}${outstanding ? ` waiting for ${sentence(outstanding.what)}` : '.'}`;
    const own = outstanding?.hint ?? hint;
    const hints = outstanding?.maySucceed ? `${hint} ${own}` : own;
    super({ reason: 'Timeout', message, hint: hints, nodes: outstanding?.nodes });
  }
}

/** If the error is a timeout, returns a timeout that names what was still awaited. Other errors stay as they are. */
export function whileWaiting(error: unknown, outstanding: Outstanding): unknown {
  const [first, ...others] = causesOf(error);
  const timedOut = first instanceof Timeout && others.every((other) => other instanceof Timeout);
  return timedOut ? new Timeout(first.duration, first.hint, outstanding) : error;
}

/** Aborts with a Timeout after `duration`, or never if that is 0. It keeps no process alive. */
export function deadline(
  duration: string,
  hint = 'Run the command again, or raise --wait-timeout.',
): AbortSignal {
  const controller = new AbortController();
  const ms = Math.min(milliseconds(duration), LONGEST_TIMER_MS);
  if (ms > 0) globalThis.setTimeout(() => controller.abort(new Timeout(duration, hint)), ms).unref();
  return controller.signal;
}

/** Tells a wait for how long it has seen a state, so that it can give up when nothing changes. */
export class StateTimer {
  private readonly firstSeen = new Map<string, number>();

  /** The `initial` state counts as first seen when the timer is created. */
  constructor(initial?: string) {
    if (initial !== undefined) this.msSinceFirstSeen(initial);
  }

  /** How long ago a state was first seen, even if there were other states in between. */
  msSinceFirstSeen(state: string, now = performance.now()): number {
    const since = this.firstSeen.get(state) ?? now;
    this.firstSeen.set(state, since);
    return now - since;
  }

  /** How long a state has lasted with no other state in between. */
  msSinceChange(state: string, now = performance.now()): number {
    this.reset(new Set([state]));
    return this.msSinceFirstSeen(state, now);
  }

  /** Forgets every state that is not in `current`. A forgotten state is timed from zero when it is next seen. */
  reset(current?: ReadonlySet<string>): void {
    for (const state of this.firstSeen.keys()) if (!current?.has(state)) this.firstSeen.delete(state);
  }
}

/** Exponential back-off with jitter, from about 75 ms to 2 s. */
export function backoff(attempt: number): number {
  return Math.min(2000, 50 * 2 ** attempt) * (0.5 + Math.random() / 2);
}

/**
 * Wraps `read` so that only one call runs at a time. All callers that arrive during a call share the next call, which
 * gets the argument of the first of them. So no caller gets an answer that was read before it asked.
 */
export function coalesced<A, T>(read: (argument: A) => Promise<T>): (argument: A) => Promise<T> {
  let running: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return (argument) =>
    (next ??= running.then(() => {
      next = undefined;
      const result = read(argument);
      running = result.catch(() => undefined);
      return result;
    }));
}
