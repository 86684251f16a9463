import { failure, Failure } from '../../base/errors.js';
import { sentence } from '../../base/text.js';
import { EVENT, JOB } from '../../kube/kinds.js';
import { describe, isTerminating, type KubeObject } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import type { Event, Workload } from '../../kube/types.js';
import { readiness } from './readiness.js';
import { lastingRefusalFinder } from './refused-pods.js';
import { waitFor } from './wait.js';

/** Waits until a Job is complete. It ends early if the Job fails, or if the server refuses its pods. */
export async function awaitJob(run: Run, job: KubeObject): Promise<void> {
  if (readiness(job).state === 'ready') return;
  const { name, namespace, uid = '' } = job.metadata;
  const fail = (cause: string) =>
    failure(
      'NotReady',
      `${describe(job)} failed: ${sentence(cause)}`,
      'Correct the cause, then run the command again.',
    );
  const findRefusal = lastingRefusalFinder(run.api);
  await waitFor(run, job, (informer) => {
    let last = job;
    // A Job with a TTL of 0 may be deleted before a check sees it finished, so each state is noted as it arrives.
    const slim = (state: KubeObject) => (state.metadata.uid === uid ? (last = state) : state);
    const jobs = informer.follow(JOB, { namespace, name, seed: job, slim });
    const events = informer.follow<Event>(EVENT, {
      namespace,
      fields: `involvedObject.uid=${uid}`,
      optional: true,
    });
    const eventOf = (reason: RegExp) => [...events.values()].find((event) => reason.test(event.reason ?? ''));
    return async () => {
      const { state, message } = readiness({
        ...last,
        metadata: { ...last.metadata, deletionTimestamp: undefined },
      });
      if (state === 'failed') throw fail(message);
      if (state === 'ready' || eventOf(/^Completed$/)) return undefined;
      if (jobs.get(name)?.metadata.uid !== uid || isTerminating(last))
        throw fail(eventOf(/Exceeded$/)?.message ?? 'it was deleted before tasd saw it complete');
      if (eventOf(/^FailedCreate$/)) {
        const refusal = await findRefusal(last as Workload);
        if (refusal) throw new Failure(refusal);
      }
      return { status: message };
    };
  });
}
