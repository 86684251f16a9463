import { failure } from '../../base/problem.js';
import { sentence } from '../../base/text.js';
import { whileWaiting } from '../../kube/client/errors.js';
import { withInformer } from '../../kube/client/informer.js';
import { isWorkload } from '../../kube/kinds.js';
import { describe, keyOf, type KubeObject } from '../../kube/objects.js';
import type { Run, Waitable } from '../model.js';
import { readiness } from './readiness.js';
import { awaitRollout, deletedMeanwhile, type WaitOptions } from './rollout.js';

/** Waits until an object's status says that it is ready. */
export async function awaitStatus({ api, recorder }: Run, object: KubeObject): Promise<KubeObject> {
  let { state, message } = readiness(object);
  if (state === 'ready') return object;
  const wait = (report: (status: string) => void) =>
    withInformer(api, (informer) => {
      const current = informer.followOne(object, object);
      return informer.until(() => {
        const live = current();
        if (!live || live.metadata.uid !== object.metadata.uid) throw deletedMeanwhile(object);
        ({ state, message } = readiness(live));
        report(message);
        if (state !== 'failed') return state === 'ready' && live;
        throw failure(
          'NotReady',
          `${describe(object)} failed: ${sentence(message)}`,
          'Correct the cause, then run the command again.',
        );
      });
    });
  return recorder.track(describe(object), wait).catch((error: unknown) => {
    throw whileWaiting(error, `${describe(object)}: ${message}`);
  });
}

/** Waits for all applied objects at once, and records each that does not turn ready. Returns whether all did. */
export async function awaitReady(
  run: Run,
  waitables: readonly Waitable[],
  applied: ReadonlyMap<string, KubeObject>,
  options: WaitOptions,
): Promise<boolean> {
  const objects = waitables.flatMap(({ component, object }) => {
    const live = applied.get(keyOf(object));
    return live ? [{ component, live }] : [];
  });
  // After a failure that is certain, waiting out the deadline for the rest would only delay the news.
  const hopeless = new AbortController();
  const waiting = { ...run, api: run.api.until(hopeless.signal) };
  const unready: KubeObject[] = [];
  const each = (wait: (live: KubeObject) => Promise<unknown>) =>
    Promise.all(
      objects.map(({ component, live }) =>
        wait(live).catch((error: unknown) => {
          if (error === hopeless.signal.reason) return;
          unready.push(live);
          run.recorder.failObject(component, live, error);
          setTimeout(() => {
            hopeless.abort();
          }, 1000).unref();
        }),
      ),
    );
  // What an object sets off, such as reboots, would look like a fault of the pods, so it ends first.
  await each((live) => run.rules.settle(waiting, live, 'applied'));
  if (unready.length === 0)
    await each((live) =>
      isWorkload(live) ? awaitRollout(waiting, live, options) : awaitStatus(waiting, live),
    );
  return unready.length === 0;
}
