import { deadline } from '../base/time.js';
import { need, type Need } from '../engine/plan/permissions.js';
import { Lock, lockRef } from '../engine/state/lock.js';
import type { Api } from '../kube/client/api.js';
import { hasCode } from '../kube/client/errors.js';
import type { Session } from './session.js';

export const LOCK_NEEDS: readonly Need[] = [need('get create patch delete', lockRef())];

const RECOVERY_TIME = '2m';

export interface Locked<T> {
  readonly api: Api;
  /** What `survey` read. */
  readonly surveyed: T;
  /** For undoing: still under the lock, but with a deadline of its own, since the run's may have passed. */
  readonly recoveryApi: () => Api;
}

/**
 * Runs `body` under the lock. `survey` reads what no run changes, so it shares the lock's round trip.
 * If the lock is forbidden, `explain` gets the chance to list the other missing permissions with it.
 */
export async function withLock<T>(
  { api, recorder }: Session,
  purpose: string,
  steps: {
    survey: () => Promise<T>;
    explain: (surveyed: T) => Promise<unknown>;
    body: (locked: Locked<T>) => Promise<void>;
  },
): Promise<void> {
  const lock = new Lock(api, lockRef(), purpose);
  try {
    const [acquired, early] = await Promise.allSettled([lock.acquire(recorder), steps.survey()]);
    if (acquired.status === 'rejected') {
      if (hasCode(acquired.reason, 403) && early.status === 'fulfilled') await steps.explain(early.value);
      throw acquired.reason;
    }
    if (early.status === 'rejected') throw early.reason;
    const surveyed = lock.contended ? await steps.survey() : early.value;
    const recoveryApi = () => lock.guard(api.with({ signal: deadline(RECOVERY_TIME) }));
    await steps.body({ api: lock.guard(api), surveyed, recoveryApi });
  } finally {
    await lock.release(recorder);
  }
}
