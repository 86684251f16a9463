import { randomBytes } from 'node:crypto';
import { command } from '../../base/command.js';
import { all } from '../../base/errors.js';
import { backoff, deadline, StateTimer } from '../../base/time.js';
import { toCreate, toDeleteStray } from '../../engine/state/warrants.js';
import { diagnosePod, type Trouble } from '../../engine/wait/diagnosis.js';
import { awaitGone } from '../../engine/wait/gone.js';
import { retryWhileTooEarly, unknownPriorityClass } from '../../engine/wait/too-early.js';
import { hasCode, when } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { type KubeObject, refOf } from '../../kube/objects.js';
import type { WritingRun } from '../../kube/recorder.js';
import type { Pod } from '../../kube/types.js';
import { findProbes } from '../../stack/probes.js';

// Creates and deletes the short-lived pods of `verify` and `audit --measure`.

export const IMAGE_HINT =
  'Mirror the image that "tasd images --probe" names, or pass --probe-image or --image-pull-secret.';

const MOST_ATTEMPTS = 8;

/**
 * Whether a create was refused only because it came too early.
 * Admission sees a new PriorityClass a moment after it was made, and a new ResourceQuota has no status at first.
 */
function isEarlyError(error: unknown): boolean {
  const isQuotaNew = hasCode(error, 403) && error.text.includes('status unknown for quota');
  return isQuotaNew || unknownPriorityClass(error) !== undefined;
}

export function sendProbe(api: Writer, pod: Pod): Promise<Pod> {
  const named = { ...pod, metadata: { ...pod.metadata, name: uniqueName() } };
  const create = () =>
    api.create(toCreate(named)).catch(async (error: unknown) => {
      const mine = hasCode(error, 409) && (await api.get<Pod>(refOf(named)));
      if (mine) return mine;
      throw error;
    });
  return retryWhileTooEarly(api.signal, create, {
    isEarlyError,
    pauseMs: (attempt) => (attempt < MOST_ATTEMPTS ? backoff(attempt - 1) : undefined),
  });
}

export function uniqueName(): string {
  return `tasd-probe-${randomBytes(4).toString('hex')}`;
}

/**
 * Returns a function that says what keeps a probe from running.
 * It reports a trouble only once that has lasted for its `patienceMs`.
 */
export function lastingTroubleFinder(): (pod: Pod) => Trouble | undefined {
  const timer = new StateTimer();
  return (pod) => {
    const trouble = diagnosePod(pod, [], {});
    if (!trouble || timer.msSinceFirstSeen(trouble.reason) < trouble.patienceMs) return undefined;
    return trouble.reason.includes('Image') ? { ...trouble, hint: IMAGE_HINT } : trouble;
  };
}

/**
 * Deletes a probe pod or the probes' PriorityClass. It waits until the pod is gone, so that its CPUs are free again.
 */
export async function removeProbe(run: WritingRun, live: KubeObject): Promise<void> {
  // The deletion gets a new deadline, since the probe's own may have passed.
  const api = run.api.with({
    signal: deadline(
      '15s',
      `The next "${command`tasd verify`}" or "${command`tasd remove`}" deletes the probes.`,
    ),
  });
  const lingering = await api.delete(toDeleteStray(live)).catch(when([409], undefined));
  if (!lingering) return;
  // A node that is down never confirms the deletion, so it is then forced. The probe's containers exit by themselves.
  await awaitGone({ ...run, api: api.until(deadline('8s')) }, lingering).catch(() =>
    api.delete(toDeleteStray(live), { gracePeriodSeconds: 0 }),
  );
}

const CLEAN_UP_TIME = '20s';

/**
 * Deletes all probes in the namespace before and after it runs `body`.
 * The caller must hold the lock, so that any probe found at the start is a leftover of a run that is over.
 */
export async function withoutLeftovers(
  { session, starting }: { session: WritingRun; starting: WritingRun },
  namespace: string,
  body: () => Promise<unknown>,
): Promise<void> {
  const clear = async (run: WritingRun) =>
    all((await findProbes(run.api, namespace)).map((live) => removeProbe(run, live)));
  await clear(starting);
  try {
    await body();
  } finally {
    const hint = `The next "${command`tasd verify`}" or "${command`tasd remove`}" deletes the probes.`;
    await clear({ ...session, api: session.api.with({ signal: deadline(CLEAN_UP_TIME, hint) }) });
  }
}
