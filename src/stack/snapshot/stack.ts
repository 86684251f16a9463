import { uniqBy } from 'es-toolkit';
import { all, messageOf } from '../../base/errors.js';
import { valueOf } from '../../base/fact.js';
import type { Finding } from '../../base/finding.js';
import { isUnanswered } from '../../engine/plan/blocked.js';
import { type Inventory, readInventory, readMember, wantedMembers } from '../../engine/state/inventory.js';
import { claimantOf, type Manager, ownerOf, whoManages } from '../../engine/state/ownership.js';
import { isInstalled, listApplySetMembers, recoverInventory } from '../../engine/state/recovery.js';
import type { Api } from '../../kube/client/api.js';
import { ifAllowed } from '../../kube/client/errors.js';
import {
  CRD,
  DAEMON_SET,
  DEPLOYMENT,
  is,
  isWorkload,
  knownResource,
  LEASE,
  POD,
  SECRET,
} from '../../kube/kinds.js';
import { condition, describe, isTerminating, keyOf, type KubeObject, type Ref } from '../../kube/objects.js';
import { isRefused, listPods } from '../../kube/pods.js';
import type { Run } from '../../kube/recorder.js';
import type { ConfigMap, Crd, Lease, Node, Pod, Workload } from '../../kube/types.js';
import { minorOf, serverVersion } from '../../kube/version.js';
import { type Kubelets, NO_KUBELETS, readKubelets } from '../../kubelet/sources.js';
import { COMPONENT_NAMES, COMPONENTS } from '../components/registry.js';
import { listRendered, managerOf, membersOfRendered, renderedAs } from '../rendered.js';
import { listSchedulers, type Scheduler } from '../schedulers/recognise.js';
import { TOPOLOGY_CRD } from '../topology-crd.js';
import { installedPoolsOf } from '../updaters/installed-pools.js';
import { decodePools, POOL_RECORD, type RecordedPool } from '../updaters/pool-record.js';
import { listUpdaters } from '../updaters/recognise.js';
import { type Snapshot, snapshotCluster } from './snapshot.js';

/** An installed component: its inventory, and the live object for each member that exists. */
export interface Installed {
  readonly inventory: Inventory;
  /** The tool that applied the component from "tasd render". The cluster then holds no inventory for it. */
  readonly manager?: string;
  /** `unanswered` is the error for a member that cannot be read, since a webhook or an aggregated API is down. */
  readonly members: readonly {
    readonly ref: Ref;
    readonly live?: KubeObject;
    readonly unanswered?: string;
  }[];
}

/** All that the checks of `status` read. */
export interface StackSnapshot extends Snapshot {
  /** When the snapshot was taken, in milliseconds by the API server's clock. */
  readonly time: number;
  /** The API server's minor version. The snapshot of an earlier release lacks it. */
  readonly serverMinor?: number;
  /** The installed components, in deploy order. Empty if nothing is installed. */
  readonly installed: readonly Installed[];
  readonly crd?: Crd;
  /** The recorded pools. Absent if the ConfigMap that records them is missing or damaged. */
  readonly pools?: readonly RecordedPool[];
  readonly updaters: readonly Workload[];
  readonly schedulers: readonly (Scheduler & { readonly lease?: Lease })[];
  /** The pods of the updaters, the schedulers and the stack's other workloads, by the key of their workload. */
  readonly pods: ReadonlyMap<string, readonly Pod[]>;
  /** The pods of any workload that a kubelet refused, or that a scheduler may be unable to place. */
  readonly troubledPods: readonly Pod[];
  readonly kubelets: Kubelets;
  /** What `checkCaches` found. That check reads every pod twice, so the snapshot keeps only its result. */
  readonly cacheFindings?: readonly Finding[];
}

export function objectsIn(installed: readonly Installed[]): KubeObject[] {
  return installed.flatMap(({ members }) => members.flatMap(({ live }) => live ?? []));
}

/** The tool that manages a component. */
export function toolOf(installed: Installed): Manager['tool'] {
  if (!installed.manager) return 'tasd';
  const rendered = objectsIn([installed]).find(renderedAs);
  return rendered ? whoManages(rendered).tool : 'other';
}

/** Whether another tool has taken over the component's workloads or CRD, so that its inventory is out of date. */
function isHandedOver(installed: Installed): boolean {
  const objects = objectsIn([installed]);
  const main = objects.filter((live) => isWorkload(live) || keyOf(live) === keyOf(TOPOLOGY_CRD));
  const isTaken = (live: KubeObject) => claimantOf(live) && (!isWorkload(live) || renderedAs(live));
  return main.some(isTaken) && !main.some(ownerOf);
}

export function waitsForAlignment(pod: Pod): boolean {
  return /cannot align|invalid node topology data/.test(condition(pod, 'PodScheduled')?.message ?? '');
}

/**
 * Reads the live object of each member of an inventory. Monitoring the stack should need no right to Secrets, so a
 * Secret that the user may not read is left out with a warning.
 */
async function readInstalled({ api, recorder }: Run, inventory: Inventory): Promise<Installed> {
  const read = async (ref: Ref): Promise<InstalledObject[]> => {
    const live = await ifAllowed(readMember(api, ref, true));
    if (live.known || !is(ref, SECRET)) return [{ ref, live: valueOf(live) }];
    recorder.warn(`You may not read ${describe(ref)}, so tasd did not check that it is there.`);
    return [];
  };
  const tryRead = (ref: Ref) =>
    read(ref).catch((error: unknown) => {
      if (knownResource(ref) || !isUnanswered(error)) throw error;
      return [{ ref, unanswered: messageOf(error) }];
    });
  return { inventory, members: (await all(inventory.content.members.map(tryRead))).flat() };
}

/**
 * A component without the members that an unfinished run has pruned. If that run was to prune the whole component, the
 * component counts as gone once pruning has begun and none of its workloads is left.
 */
export function withoutPruned(installed: Installed): Installed | undefined {
  const wanted = new Set(wantedMembers(installed.inventory.content).map(keyOf));
  const members = installed.members.filter(
    ({ ref, live }) => wanted.has(keyOf(ref)) || (live && ownerOf(live) && !isTerminating(live)),
  );
  const isGone =
    wanted.size === 0 &&
    !installed.inventory.content.removing &&
    members.length < installed.members.length &&
    !members.some(({ live }) => live && isWorkload(live));
  return isGone ? undefined : { ...installed, members };
}

async function withLease(api: Api, scheduler: Scheduler) {
  const { lease } = scheduler.settings;
  return { ...scheduler, lease: lease && (await api.get<Lease>({ ...LEASE, ...lease })) };
}

async function readRenderedComponents(
  run: Run,
  found: readonly KubeObject[],
  own: readonly Installed[],
): Promise<Installed[]> {
  const others = COMPONENTS.filter(({ name }) => !own.some(({ inventory }) => inventory.component === name));
  return all(
    others.flatMap((component) => {
      const mine = found.filter((each) => renderedAs(each) === component);
      if (!mine[0]) return [];
      const manager = managerOf(mine[0]);
      const inventory = {
        component: component.name,
        content: { members: membersOfRendered(mine, component) },
      };
      return readInstalled(run, inventory).then((installed) => ({ ...installed, manager }));
    }),
  );
}

/**
 * Reads all that `status` checks. `asked` chooses the nodes whose kubelets are read. Reading the kubelets takes
 * longest, so it runs in parallel with reading the pods.
 */
export async function snapshotStack(
  run: Run,
  asked: (partial: StackSnapshot) => readonly Node[],
): Promise<StackSnapshot> {
  const { api } = run;
  const [stored, signs, snapshot, crd, updaters, found, version, record] = await all([
    all(COMPONENT_NAMES.map((name) => readInventory(api, name))),
    listApplySetMembers(api, [DAEMON_SET, DEPLOYMENT, CRD]),
    snapshotCluster(api),
    api.get<Crd>(TOPOLOGY_CRD),
    listUpdaters(api),
    listSchedulers(api),
    serverVersion(api),
    api.get<ConfigMap>(POOL_RECORD),
  ]);
  const present = (await all(stored.map((each) => recoverInventory(run, each, signs)))).filter(isInstalled);
  // `listSchedulers` misses a scheduler whose ConfigMap is gone, so the installed workloads are added to these below.
  const known = [...updaters, ...found.map(({ deployment }) => deployment)];
  const [listed, others] = await all([
    all(present.map((inventory) => readInstalled(run, inventory))),
    listRendered(api),
  ]);
  const own = listed.filter((each) => !isHandedOver(each)).flatMap((each) => withoutPruned(each) ?? []);
  const rendered = await readRenderedComponents(run, [...updaters, ...others], own);
  const installed = [...own, ...rendered].sort((a, b) => orderOf(a) - orderOf(b));
  const workloads = [...known, ...objectsIn(installed).filter(isWorkload)];
  const partial = {
    ...snapshot,
    time: api.now(),
    serverMinor: minorOf(version),
    installed,
    crd,
    pools: record && decodePools(record),
    updaters,
    schedulers: found,
    pods: new Map(),
    troubledPods: [],
    kubelets: NO_KUBELETS,
  };
  // `asked` may throw, so it is called before the next requests start. Otherwise nobody would await them.
  const nodes = asked(partial);
  const unplaceable = (pod: Pod) => waitsForAlignment(pod) || pod.spec?.resources !== undefined;
  const [schedulers, pods, refused, pending, kubelets] = await all([
    all(found.map((scheduler) => withLease(api, scheduler))),
    all(uniqBy(workloads, keyOf).map(async (each) => [keyOf(each), await listPods(api, each)] as const)),
    api.list<Pod>(POD, { fields: 'status.phase=Failed', matching: isRefused }),
    api.list<Pod>(POD, { fields: 'status.phase=Pending,spec.nodeName=', matching: unplaceable }),
    readKubelets(run, nodes),
  ]);
  return { ...partial, schedulers, kubelets, pods: new Map(pods), troubledPods: [...refused, ...pending] };
}

function orderOf({ inventory }: Installed): number {
  return COMPONENT_NAMES.findIndex((name) => name === inventory.component);
}

export type InstalledObject = Installed['members'][number];

export function poolRecordsIn({
  pools,
  updaters = [],
  installed = [],
}: Partial<StackSnapshot>): RecordedPool[] {
  return installedPoolsOf(
    pools,
    updaters,
    installed.map(({ inventory }) => inventory),
  );
}
