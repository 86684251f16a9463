import { failure } from '../../base/errors.js';
import { sentence } from '../../base/text.js';
import type { Outstanding } from '../../base/time.js';
import { is, isApiService, isWorkload, JOB } from '../../kube/kinds.js';
import { describe, type KubeObject } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import { bindsAtOnce } from './claims.js';
import { awaitJob } from './job.js';
import { readiness } from './readiness.js';
import type { WaitOptions } from './rollout-watch.js';
import { awaitRollout } from './rollout.js';
import { followExisting, waitFor } from './wait.js';

function unavailable(apiService: KubeObject, message: string): Outstanding {
  const hint =
    "Check that its Service selects the server's pods, and that they answer on that Service's port.";
  return { what: `${describe(apiService)}: ${message}`, hint };
}

/** Waits until an object's status says that it is ready, or a workload is rolled out. */
export async function awaitReady(run: Run, object: KubeObject, options?: WaitOptions): Promise<void> {
  if (options && isWorkload(object)) return awaitRollout(run, object, options);
  if (is(object, JOB)) return awaitJob(run, object);
  const immediate = await bindsAtOnce(run.api, object);
  if (readiness(object, immediate).state === 'ready') return;
  await waitFor(run, object, (informer) => {
    const current = followExisting(informer, object);
    return () => {
      const { state, message } = readiness(current(), immediate);
      const explain = isApiService(object) ? () => unavailable(object, message) : undefined;
      if (state !== 'failed') return state === 'ready' ? undefined : { status: message, explain };
      const hint = 'Correct the cause, then run the command again.';
      throw failure('NotReady', `${describe(object)} failed: ${sentence(message)}`, hint);
    };
  });
}
