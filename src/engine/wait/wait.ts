import { failure } from '../../base/errors.js';
import { type Outstanding, whileWaiting } from '../../base/time.js';
import { Informer } from '../../kube/client/informer.js';
import { describe, isTerminating, type KubeObject, type Ref } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';

/** Where a wait stands while it has not ended. */
export interface Pending {
  /** A few words for the progress display. */
  readonly status: string;
  /** Gives the details for the error, if the wait times out. */
  readonly explain?: () => Outstanding;
}

/**
 * Checks the state that an informer has cached. It returns undefined when the wait is over, and throws if the wait
 * can never succeed.
 */
export type Check = () => Pending | undefined | Promise<Pending | undefined>;

/** The loop behind every wait. `follow` starts the watches and returns a check, which runs again on each change. */
export async function waitFor(
  { api, recorder }: Run,
  subject: string | KubeObject | Ref,
  follow: (informer: Informer) => Check,
): Promise<void> {
  const informer = new Informer(api);
  let pending: Pending | undefined;
  try {
    const check = follow(informer);
    await recorder.track(subject, (report) =>
      informer.until(async () => {
        pending = await check();
        if (pending) report(pending.status);
        return !pending;
      }),
    );
  } catch (error) {
    const name = typeof subject === 'string' ? subject : describe(subject);
    throw pending
      ? whileWaiting(error, pending.explain?.() ?? { what: `${name}: ${pending.status}` })
      : error;
  } finally {
    informer.close();
  }
}

/** Watches an object that must not be deleted. The returned function gives its state, or throws once it is deleted. */
export function followExisting<T extends KubeObject>(informer: Informer, object: T): () => T {
  const current = informer.followOne(object, object);
  return () => {
    const live = current();
    if (live && live.metadata.uid === object.metadata.uid && !isTerminating(live)) return live;
    const message = `${describe(object)} was deleted while tasd waited for it.`;
    throw failure('Deleted', message, 'Find out what deleted it, then run the command again.');
  };
}
