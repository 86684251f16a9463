import { valueAt } from '../../base/data.js';
import { all, type Failure, failure, messageOf } from '../../base/errors.js';
import { whileWaiting } from '../../base/time.js';
import { ApiError, when } from '../../kube/client/errors.js';
import { isApiService, isWebhookConfiguration, isWorkload } from '../../kube/kinds.js';
import { describe, keyOf, type KubeObject, type Ref, refOf, stubOf } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import { causeFinder, isUnanswered } from '../plan/blocked.js';
import type { ChangeSet } from '../plan/change-set.js';
import { type Change, compare, type Policy } from '../plan/change.js';
import { commandToUnregister } from '../plan/extensions.js';
import type { Blocker, Postponement } from '../plan/postponed.js';
import { readMember, readWanted } from '../state/inventory.js';
import { tryPod, webhookFailureIn } from './pod-trial.js';
import { retryWhileTooEarly } from './too-early.js';

// Waits until the server takes an object that the run has postponed.

/** Waits until a server's workload, or an APIService, is ready. */
export type AwaitServer = (run: Run, live: KubeObject) => Promise<unknown>;

function subjectOf(first: Blocker['first']): KubeObject {
  return 'waitable' in first ? first.manifest : stubOf(first);
}

/** Makes the requests that pruning or writing the object would make, as dry runs. Throws if one is refused. */
async function tryOut(run: Run, subject: Change | Ref, policy: Policy): Promise<void> {
  const { api } = run;
  if (!('waitable' in subject)) {
    const live = await readMember(api, subject);
    if (live) await api.previewDelete(live);
    return;
  }
  const { waitable } = subject;
  const { namespaced } = await api.discovery.require(api, waitable.object);
  // The scope of a kind that was not served has been guessed. The next stage corrects it.
  if (namespaced !== !!waitable.object.metadata.namespace) return;
  const { verb, manifest, live } = await compare(
    run,
    waitable,
    await readWanted(api, waitable.object),
    policy,
  );
  if (verb === 'create' && !live) await api.previewApply(manifest).catch(when([404, 409], undefined));
  const message = isWorkload(manifest) && webhookFailureIn(await tryPod(api, manifest));
  if (message) throw new ApiError(500, { message }, `create a pod of ${describe(manifest)}`);
}

function silenceHint(cause: KubeObject): string {
  const otherwise = isWebhookConfiguration(cause) ? ' To go on without it, take it out of the extras.' : '';
  return `Check the Service, the port and the caBundle that ${describe(cause)} gives the API server.${otherwise}`;
}

/** To delete a webhook lets everyone's objects in unchecked, so tasd leaves that to the user. */
function blocksItself(configuration: KubeObject, server: KubeObject): Failure {
  return failure(
    'WebhookBlocksItself',
    `${describe(server)} cannot be updated, since ${describe(configuration)} intercepts its own server.`,
    `Run "${commandToUnregister(configuration)}", then run this command again. It registers the webhook anew.`,
  );
}

function scaledToZero(cause: KubeObject, server: KubeObject): Failure {
  return failure(
    'NoPods',
    `${describe(cause)} does not answer, since ${describe(server)} has no pods.`,
    'Scale it up, or give it replicas in its manifest. Then run the command again.',
  );
}

/** Returns a function that finds what is in an object's way once this stage has made its writes. */
function laterCauseFinder({ changes, prune, surroundings = [] }: ChangeSet, { now, blockers }: Postponement) {
  const made = new Set(now);
  return causeFinder({
    wanted: changes.map(({ waitable }) => waitable.object),
    changes: changes.filter((change) => !made.has(change)),
    unwanted: prune.targets
      .map(({ live }) => live)
      .filter((live) => !blockers.some(({ cause }) => cause === live)),
    surroundings,
  });
}

/**
 * Waits until the blocker is no longer what keeps its first object out. The next stage deals with any further cause. An
 * extension gets until the deadline to answer, since nothing shows when its certificate will be in place.
 */
async function awaitTaken(
  run: Run,
  { cause, first }: Blocker,
  policy: Policy,
  { causeOf, idle }: { causeOf: ReturnType<typeof causeFinder>; idle?: KubeObject },
): Promise<void> {
  const subject = subjectOf(first);
  let last: unknown;
  try {
    await run.recorder.track(subject, (report) => {
      const attempt = () =>
        tryOut(run, first, policy).catch((error: unknown) => {
          if (keyOf(causeOf(subject, error) ?? cause) !== keyOf(cause)) return;
          if (isUnanswered(error) && idle) throw scaledToZero(cause, idle);
          if (isUnanswered(error)) last = error;
          report(`waits for ${describe(cause)}`);
          throw error;
        });
      return retryWhileTooEarly(run.api.signal, attempt, {
        isEarlyError: (error) => error instanceof ApiError,
        isAwaitedError: isUnanswered,
      });
    });
  } catch (error) {
    if (!last) throw error;
    const isServed = last instanceof ApiError;
    throw whileWaiting(error, {
      what: `${describe(cause)} to ${isServed ? 'answer' : `serve the kind ${subject.kind}`}: ${messageOf(last)}`,
      hint: isServed ? silenceHint(cause) : "Check the kind's name and version, and the log of its operator.",
    });
  }
}

/**
 * Waits until one of the blockers is cleared, and fails only if none can be. It must not wait for all of them, since
 * one server may need an object that waits for another server.
 */
export async function awaitClearWay(
  run: Run,
  changeSet: ChangeSet,
  postponement: Postponement,
  awaitServer: AwaitServer,
): Promise<void> {
  const [{ changes, policy }, { blockers, waiting }] = [changeSet, postponement];
  const causeOf = laterCauseFinder(changeSet, postponement);
  const others = new AbortController();
  const within = { ...run, api: run.api.until(others.signal) };
  const failed = new Set<string>();
  const noting = (subject: KubeObject) => (error: unknown) => {
    failed.add(keyOf(subject));
    throw error;
  };
  const waits = blockers.map(async (blocker) => {
    const ready = async (server: KubeObject) => {
      const live = await readMember(within.api, refOf(server));
      if (live) await awaitServer(within, live).catch(noting(server));
      return live;
    };
    const servers = await all(blocker.servers.map(ready));
    const idle = servers.every((live) => valueAt(live, ['spec', 'replicas']) === 0) ? servers[0] : undefined;
    if (
      !idle &&
      isApiService(blocker.cause) &&
      changes.some(({ waitable }) => waitable.object === blocker.cause)
    )
      await ready(blocker.cause);
    await awaitTaken(within, blocker, policy, { causeOf, idle }).catch(noting(subjectOf(blocker.first)));
  });
  const isClear = await Promise.any(waits).then(
    () => true,
    () => false,
  );
  others.abort();
  await Promise.allSettled(waits);
  if (isClear) return;
  for (const { component, object } of changes.map(({ waitable }) => waitable)) {
    const [cause] = waiting.get(keyOf(object)) ?? [];
    if (failed.has(keyOf(object))) run.recorder.record(component, object, 'failed');
    else if (cause)
      run.recorder.record(component, object, 'skipped', { reason: `it waits for ${describe(cause)}` });
  }
  for (const { cause, servers } of blockers)
    for (const server of servers.filter((each) => waiting.get(keyOf(each))?.includes(cause)))
      run.recorder.fail(blocksItself(cause, server));
  await all(waits);
}
