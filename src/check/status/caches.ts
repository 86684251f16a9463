import { command } from '../../base/command.js';
import { groupBy } from '../../base/data.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { count, nameSome } from '../../base/text.js';
import { ownImage } from '../../stack/components/own-image.js';
import { builtFrom } from '../../stack/components/parts/scheduler-releases.js';
import { METHOD_ATTRIBUTE } from '../../stack/schedulers/cache.js';
import type { Scheduler } from '../../stack/schedulers/recognise.js';
import type { Culprit, Mismatch, PodCause } from './resync.js';

const STALE = "The scheduler's cache cannot resync the node";
/** Up to this minor, the scheduler counts every pod with a device. Later ones may skip a device that has no zone. */
const LAST_MINOR_COUNTING_ANY_DEVICE = 34;
const COUNT_ALL =
  'Or count all pods on both sides: use NFD, or patch --pods-fingerprint-method=all into RTE.';

/** For each cause, a description of the pods that follows their names in the message, and the fix. */
const POD_CAUSES: Record<PodCause, readonly [which: string, hint: string]> = {
  pending: ['bound to it and still Pending', 'Get each of them to start, or delete it.'],
  finished: [
    'finished, but still counted by the scheduler',
    'Delete them, and set scheduler.cache.informerMode to Shared, as kubelets from 1.34 need.',
  ],
  lingering: [
    'finished, but still counted by the updater',
    'Delete them, and set scheduler.cache.informerMode to Dedicated, as kubelets before 1.34 need.',
  ],
  unpinned: [
    'Guaranteed, but with nothing pinned',
    `Give them whole CPUs, or set the kubelet's memoryManagerPolicy to Static and restart them. ${COUNT_ALL}`,
  ],
  device: ['exclusive only by a device that holds no zone', `Move them to another node. ${COUNT_ALL}`],
  unlisted: [
    'running, but not counted by the updater',
    "Read the log of the node's updater. If it works, the kubelet has pinned nothing for them: check its policies, and restart them.",
  ],
};

const DIFFERS =
  "The updater's pod fingerprint differs from the scheduler's, and tasd cannot tell whether that lasts";

const UNCHECKED = {
  changing: [`${DIFFERS}, since the node's pods keep changing.`, 'Run the command again.'],
  slow: [
    `${DIFFERS}, since the updater's next scan is too far off.`,
    'tasd waits for half of --wait-timeout, and 90s at most. Raise that timeout, or shorten updater.syncPeriod.',
  ],
  noUpdater: [`${DIFFERS}, since it knows no updater on the node.`, 'Check that an updater runs there.'],
  format: [
    "Its pod fingerprint has a format that tasd does not know, so the scheduler's cache was not checked.",
    "Check in the scheduler's log, at verbosity 4, that it can read the fingerprint.",
  ],
  snapshot: [
    "The snapshot is from an earlier tasd, so it does not tell whether the scheduler's cache can resync.",
    'Take a new snapshot.',
  ],
} as const;

export function uncheckedCache(why: keyof typeof UNCHECKED, node?: string): Finding {
  const [message, hint] = UNCHECKED[why];
  return warning('UncheckedCache', message, hint, { node });
}

/**
 * The finding for pods that keep the cache from resyncing a node.
 * It is only a warning, since a tenant's pod must not make the stack unhealthy.
 */
function blockedByPods(
  culprits: readonly [Culprit, ...Culprit[]],
  node: string,
  { deployment }: Scheduler,
): Finding {
  const [{ cause }] = culprits;
  const [which, hint] = POD_CAUSES[cause];
  const names = nameSome(
    culprits.map(({ pod }) => `${pod.namespace}/${pod.name}`),
    5,
  );
  const pods = `${count(culprits.length, 'pod')} (${names}), ${which}`;
  const minor = builtFrom(ownImage(deployment, 'scheduler')) ?? Infinity;
  if (cause !== 'device' || minor <= LAST_MINOR_COUNTING_ANY_DEVICE)
    return warning('StaleCache', `${STALE} because of ${pods}.`, hint, { node });
  const message = `tasd does not know whether this release of the scheduler counts ${pods}. If it does, its cache cannot resync the node.`;
  return warning(
    'UncheckedCache',
    message,
    "Look for a fingerprint mismatch in the scheduler's log, at verbosity 4.",
    { node },
  );
}

/** The findings for a mismatch that has outlasted a scan of the updater. */
export function staleCache(mismatch: Mismatch, node: string, scheduler: Scheduler): Finding[] {
  const stale = (why: string, hint: string) => [fault('StaleCache', `${STALE}: ${why}.`, hint, { node })];
  switch (mismatch.kind) {
    case 'pods':
      return [...groupBy(mismatch.culprits, ({ cause }) => cause).values()].map((culprits) =>
        blockedByPods(culprits, node, scheduler),
      );
    case 'method':
      return stale(
        `with resyncMethod ${scheduler.settings.cache?.resyncMethod ?? ''}, it counts other pods than the updater does`,
        "Set the scheduler's resyncMethod to Autodetect. For tasd's scheduler, that is scheduler.cache.resyncMethod.",
      );
    case 'leftover':
      return stale(
        `its NodeResourceTopology still has an earlier updater's ${METHOD_ATTRIBUTE}`,
        `Take that attribute out with "${command`kubectl edit noderesourcetopology ${node}`}".`,
      );
    case 'unexplained':
      return stale(
        "the updater's pod fingerprint stays unlike the scheduler's, and no pod that the API lists explains it",
        "Read the log of the node's updater, and look on the node for a static pod that has no mirror pod.",
      );
  }
}
