import { command } from '../../base/command.js';
import { deadline } from '../../base/time.js';
import { isForbidden } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import type { WritingRun } from '../../kube/recorder.js';
import { Lock, lockRef } from './lock.js';

const RECOVERY_TIME = '2m';

export interface Locked<T> extends WritingRun {
  /** The result of the `read` step that was passed to `withLock`. */
  readonly read: T;
  /**
   * Makes the client for an undo. It is under the lock too, but has its own deadline, since the run's may have
   * passed.
   */
  readonly recoveryApi: () => Writer;
}

/**
 * Runs `body` under the lock. To save a round trip, `read` runs while the lock is being taken. It is repeated if
 * another run held the lock. If the user may not take the lock, `explain` is called first, so that it can throw an
 * error with all missing permissions.
 */
export async function withLock<T, Result>(
  { api, recorder }: WritingRun,
  purpose: string,
  steps: {
    /** Ends the wait for the lock, in a run that has no deadline of its own. */
    patience?: AbortSignal;
    read: () => Promise<T>;
    explain: (read: T) => Promise<unknown>;
    body: (locked: Locked<T>) => Promise<Result>;
  },
): Promise<Result> {
  const lock = new Lock(steps.patience ? api.until(steps.patience) : api, lockRef(), purpose);
  try {
    const [acquired, early] = await Promise.allSettled([lock.acquire(recorder), steps.read()]);
    if (acquired.status === 'rejected') {
      if (isForbidden(acquired.reason) && early.status === 'fulfilled') await steps.explain(early.value);
      throw acquired.reason;
    }
    if (early.status === 'rejected') throw early.reason;
    const read = lock.contended ? await steps.read() : early.value;
    const recoveryApi = () =>
      lock.guard(
        api.with({
          signal: deadline(
            RECOVERY_TIME,
            `A rollback has that long at most. Deploy the old config, or run "${command`tasd rollback`}", to finish it.`,
          ),
        }),
      );
    return await steps.body({ api: lock.guard(api), recorder, read, recoveryApi });
  } finally {
    await lock.release(recorder);
  }
}
