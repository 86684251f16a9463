import { setTimeout } from 'node:timers/promises';
import { failure } from './problem.js';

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

/** Waits for work that others share, without ending it for them. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => {
      reject(signal.reason as Error);
    };
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** Aborts with a Timeout failure after `duration`, or never if that is 0. It keeps no process alive. */
export function deadline(duration: string, flag = '--wait-timeout'): AbortSignal {
  const controller = new AbortController();
  const ms = milliseconds(duration);
  const expire = () => {
    controller.abort(
      failure('Timeout', `Timed out after ${duration}.`, `Run the command again, or raise ${flag}.`),
    );
  };
  if (ms > 0) globalThis.setTimeout(expire, Math.min(ms, LONGEST_TIMER_MS)).unref();
  return controller.signal;
}

/** Exponential back-off with jitter, from about 75 ms to 2 s. */
export function backoff(attempt: number): number {
  return Math.min(2000, 50 * 2 ** attempt) * (0.5 + Math.random() / 2);
}
