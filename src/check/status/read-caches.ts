import { partition } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { all } from '../../base/errors.js';
import type { Finding } from '../../base/finding.js';
import { count } from '../../base/text.js';
import { milliseconds, sleep } from '../../base/time.js';
import { desiredPods } from '../../engine/wait/readiness.js';
import type { Api } from '../../kube/client/api.js';
import { POD, TOPOLOGY } from '../../kube/kinds.js';
import { isTrue } from '../../kube/objects.js';
import { serves } from '../../kube/placement.js';
import type { Run } from '../../kube/recorder.js';
import type { Node, Pod } from '../../kube/types.js';
import { type Fingerprint, FINGERPRINT_PREFIX, loadFingerprint } from '../../numa/fingerprint.js';
import type { TopologyObject } from '../../numa/zones.js';
import { fingerprintIn } from '../../stack/schedulers/cache.js';
import type { Scheduler } from '../../stack/schedulers/recognise.js';
import type { CacheSettings } from '../../stack/schedulers/settings.js';
import type { StackSnapshot } from '../../stack/snapshot/stack.js';
import { flagOf } from '../../stack/updaters/recognise.js';
import { slimTopology } from '../../stack/updaters/topologies.js';
import { type BoundPod, boundPodOf } from './bound-pod.js';
import { staleCache, uncheckedCache } from './caches.js';
import { canResync, explainMismatch, type NodeReading, whatLasted } from './resync.js';

/** The longest that an updater takes to scan a node and write the result. */
const SCAN_SLACK_MS = 3000;
const LONGEST_WAIT_MS = 90_000;
/** Up to this many nodes are read with a request each. For more nodes, a single list is cheaper. */
const FEW_NODES = 10;

/** A node that one scheduler could not resync at the first reading. */
interface Suspect {
  readonly node: Node;
  readonly scheduler: Scheduler;
  readonly cache: CacheSettings;
  readonly first: NodeReading;
}

/** The pods of these nodes, by node. */
async function readPods(api: Api, nodes: readonly string[]): Promise<Map<string, BoundPod[]>> {
  const wanted = new Set(nodes);
  // Pods are keyed by name, since a paged list that expires starts again and would give some pods twice.
  const pods = new Map<string, BoundPod>();
  const matching = (pod: Pod) => {
    if (wanted.has(pod.spec?.nodeName ?? ''))
      pods.set(`${pod.metadata.namespace ?? ''}/${pod.metadata.name}`, boundPodOf(pod, api.now()));
    return false;
  };
  const selectors =
    nodes.length > FEW_NODES ? ['spec.nodeName!='] : nodes.map((node) => `spec.nodeName=${node}`);
  await all(selectors.map((fields) => api.list<Pod>(POD, { fields, matching })));
  return groupBy(pods.values(), ({ node }) => node);
}

async function readTopologies(api: Api, nodes: readonly string[]): Promise<Map<string, TopologyObject>> {
  const wanted = new Set(nodes);
  const matching = ({ metadata }: TopologyObject) => wanted.has(metadata.name);
  const selectors = nodes.length > FEW_NODES ? [undefined] : nodes.map((node) => `metadata.name=${node}`);
  const lists = await all(
    selectors.map((fields) => api.list<TopologyObject>(TOPOLOGY, { fields, matching, slim: slimTopology })),
  );
  return new Map(lists.flat().map((each) => [each.metadata.name, each]));
}

/** The time within which the node's updater is sure to write again. Infinite if tasd knows of no updater there. */
function nextScanMs({ updaters }: StackSnapshot, node: Node): number {
  const updater = updaters.find((each) => serves(each, node));
  return updater ? milliseconds(flagOf(updater, 'sleep-interval') ?? '60s') + SCAN_SLACK_MS : Infinity;
}

function compareReadings(fingerprint: Fingerprint, suspect: Suspect, second: NodeReading): Finding[] {
  const { node, scheduler, cache, first } = suspect;
  if (canResync(fingerprint, second, cache)) return [];
  const lasted = whatLasted(
    explainMismatch(fingerprint, first, cache),
    explainMismatch(fingerprint, second, cache),
  );
  if (lasted === 'nothing') return [];
  const { name } = node.metadata;
  return lasted === 'unknown' ? [uncheckedCache('changing', name)] : staleCache(lasted, name, scheduler);
}

/**
 * Reads the suspect nodes again after `waitMs`, and reports the mismatches that lasted.
 * The scheduler's and the updater's fingerprints differ for a moment whenever a pod starts or ends.
 */
async function confirm(
  { api, recorder }: Run,
  suspects: readonly Suspect[],
  waitMs: number,
): Promise<Finding[]> {
  const nodes = [...new Set(suspects.map(({ node }) => node.metadata.name))];
  await recorder.track(`The cache of ${count(nodes.length, 'node')}`, (report) => {
    report("waiting for the updater's next scan");
    return sleep(waitMs, api.signal);
  });
  const [fingerprint, topologies, pods] = await all([
    loadFingerprint(),
    readTopologies(api, nodes),
    readPods(api, nodes),
  ]);
  return suspects.flatMap((suspect) => {
    const { name } = suspect.node.metadata;
    const topology = topologies.get(name);
    return topology ? compareReadings(fingerprint, suspect, { topology, pods: pods.get(name) ?? [] }) : [];
  });
}

/**
 * Reports the nodes that a caching scheduler cannot resync. Without such a scheduler, nothing is read.
 * It waits for at most half of the run's `timeout`.
 * Nodes that are down or have no fingerprint are skipped, since other checks report them.
 */
export async function checkCaches(run: Run, snapshot: StackSnapshot, timeout: string): Promise<Finding[]> {
  const caching = snapshot.schedulers.flatMap((scheduler) => {
    const { cache } = scheduler.settings;
    return cache && desiredPods(scheduler.deployment) > 0 ? { scheduler, cache } : [];
  });
  if (caching.length === 0 || snapshot.installed.length === 0) return [];
  const published = snapshot.nodes.flatMap((node) => {
    const topology = snapshot.topologies.get(node.metadata.name);
    return topology && fingerprintIn(topology) && isTrue(node, 'Ready') ? { node, topology } : [];
  });
  const [readable, unreadable] = partition(
    published,
    ({ topology }) => !!fingerprintIn(topology)?.startsWith(FINGERPRINT_PREFIX),
  );
  const [fingerprint, pods] = await all([
    loadFingerprint(),
    readPods(
      run.api,
      readable.map(({ node }) => node.metadata.name),
    ),
  ]);
  const suspects = readable
    .flatMap(({ node, topology }) =>
      caching.map((each) => ({
        ...each,
        node,
        first: { topology, pods: pods.get(node.metadata.name) ?? [] },
      })),
    )
    .filter(({ first, cache }) => !canResync(fingerprint, first, cache))
    .map((suspect) => ({ ...suspect, waitMs: nextScanMs(snapshot, suspect.node) }));
  const patienceMs = Math.min(LONGEST_WAIT_MS, milliseconds(timeout) / 2 || Infinity);
  const [soon, late] = partition(suspects, ({ waitMs }) => waitMs <= patienceMs);
  return [
    ...(soon.length > 0 ? await confirm(run, soon, Math.max(...soon.map(({ waitMs }) => waitMs))) : []),
    ...late.map(({ node, waitMs }) =>
      uncheckedCache(waitMs === Infinity ? 'noUpdater' : 'slow', node.metadata.name),
    ),
    ...unreadable.map(({ node }) => uncheckedCache('format', node.metadata.name)),
  ];
}
