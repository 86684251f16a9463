import { uniqBy } from 'es-toolkit';
import { all } from '../../base/errors.js';
import { poolOf } from '../../components/parts/pool.js';
import { COMPONENT_NAMES, UPDATERS } from '../../components/registry.js';
import type { Spec } from '../../config/spec.js';
import type { Run } from '../../engine/recorder.js';
import { type Inventory, readInventory, readMember } from '../../engine/state/inventory.js';
import { isInstalled, listSigns, recoverInventory } from '../../engine/state/recovery.js';
import type { Api } from '../../kube/client/api.js';
import { CRD, DAEMON_SET, DEPLOYMENT, is, isWorkload, LEASE, POD } from '../../kube/kinds.js';
import { namesOf } from '../../kube/nodes.js';
import { condition, isTrue, keyOf, type KubeObject, type Ref } from '../../kube/objects.js';
import { listPods } from '../../kube/pods.js';
import type { Crd, Lease, Pod, Workload } from '../../kube/types.js';
import { type Kubelets, readKubelets } from '../../kubelet/sources.js';
import { listSchedulers, type Scheduler } from '../../stack/schedulers/recognise.js';
import { TOPOLOGY_CRD } from '../../stack/topology-crd.js';
import { nodePools, nodesInPools } from '../../stack/updaters/pools.js';
import { listUpdaters } from '../../stack/updaters/recognise.js';
import { type Snapshot, snapshotCluster } from './snapshot.js';

/** An inventory, with what the cluster holds under each of its members' names. */
export interface Installed {
  readonly inventory: Inventory;
  readonly members: readonly { readonly ref: Ref; readonly live?: KubeObject }[];
}

/** All that the checks of `status` read. */
export interface StackSnapshot extends Snapshot {
  /** In milliseconds, by this machine's clock. */
  readonly time: number;
  readonly installed: readonly Installed[];
  readonly crd?: Crd;
  readonly updaters: readonly Workload[];
  readonly schedulers: readonly (Scheduler & { readonly lease?: Lease })[];
  /** By the key of their workload. */
  readonly pods: ReadonlyMap<string, readonly Pod[]>;
  /** Anyone's pods that a kubelet refused, or that a scheduler may be unable to place. */
  readonly troubledPods: readonly Pod[];
  readonly kubelets: Kubelets;
}

export function isUnaligned(pod: Pod): boolean {
  return /cannot align|invalid node topology data/.test(condition(pod, 'PodScheduled')?.message ?? '');
}

export function isRefused({ status }: Pod): boolean {
  return status?.reason === 'TopologyAffinityError';
}

async function readInstalled(api: Api, inventory: Inventory): Promise<Installed> {
  const members = inventory.content.members.map(async (ref) => ({ ref, live: await readMember(api, ref) }));
  return { inventory, members: await all(members) };
}

async function withLease(api: Api, scheduler: Scheduler) {
  const { lease } = scheduler.settings;
  return { ...scheduler, lease: lease && (await api.get<Lease>({ ...LEASE, ...lease })) };
}

/** Undefined if tasd has installed nothing. */
export async function snapshotStack(
  run: Run,
  spec: Spec,
  pools?: readonly string[],
): Promise<StackSnapshot | undefined> {
  const { api } = run;
  const [stored, signs] = await all([
    all(COMPONENT_NAMES.map((name) => readInventory(api, name))),
    listSigns(api, [DAEMON_SET, DEPLOYMENT, CRD]),
  ]);
  const present = (await all(stored.map((each) => recoverInventory(run, each, signs)))).filter(isInstalled);
  if (present.length === 0) return undefined;
  const [everything, whole, crd, updaters, found] = await all([
    all(present.map((inventory) => readInstalled(api, inventory))),
    snapshotCluster(api),
    api.get<Crd>(TOPOLOGY_CRD),
    listUpdaters(api),
    listSchedulers(api),
  ]);
  const installed = withinPools(everything, pools);
  const nodes = nodesInPools(whole.nodes, nodePools({ ...spec, pools: {} }, updaters), pools);
  const names = new Set(namesOf(nodes));
  const isIn = (node: string | undefined) => !pools || !node || names.has(node);
  const snapshot = {
    ...whole,
    nodes,
    topologies: new Map([...whole.topologies].filter(([name]) => isIn(name))),
  };
  const members = installed.flatMap((each) => each.members.flatMap(({ live }) => live ?? []));
  const workloads = [
    ...updaters,
    ...found.map(({ deployment }) => deployment),
    ...members.filter(isWorkload),
  ];
  const publishing = snapshot.nodes.filter(
    (node) => snapshot.topologies.has(node.metadata.name) && isTrue(node, 'Ready'),
  );
  const unplaceable = (pod: Pod) => isUnaligned(pod) || pod.spec?.resources !== undefined;
  const [schedulers, pods, refused, pending, kubelets] = await all([
    all(found.map((scheduler) => withLease(api, scheduler))),
    all(uniqBy(workloads, keyOf).map(async (each) => [keyOf(each), await listPods(api, each)] as const)),
    api.list<Pod>(POD, { fields: 'status.phase=Failed', matching: isRefused }),
    api.list<Pod>(POD, { fields: 'status.phase=Pending,spec.nodeName=', matching: unplaceable }),
    readKubelets(run, publishing),
  ]);
  const stack = { installed, crd, updaters, schedulers, kubelets, pods: new Map(pods) };
  return {
    ...snapshot,
    ...stack,
    troubledPods: [...refused.filter((pod) => isIn(pod.spec?.nodeName)), ...pending],
    time: Date.now(),
  };
}

export type Member = Installed['members'][number];

/** The pool of a member. Of one that is missing, only its name can tell. */
export function poolOfMember({ ref, live }: Member, component: string): string | undefined {
  const prefix = `${UPDATERS.find(({ name }) => name === component)?.appName ?? ''}-`;
  if (live) return poolOf(live);
  return is(ref, DAEMON_SET) && ref.name.startsWith(prefix) ? ref.name.slice(prefix.length) : undefined;
}

/** The installed components without the objects of other pools. An updater that has none of these is left out. */
function withinPools(
  installed: readonly Installed[],
  pools: readonly string[] | undefined,
): readonly Installed[] {
  if (!pools) return installed;
  return installed.flatMap(({ inventory, members }) => {
    const poolIn = (member: Member) => poolOfMember(member, inventory.component);
    const own = members.filter((member) => pools.includes(poolIn(member) ?? ''));
    if (own.length === 0 && UPDATERS.some(({ name }) => name === inventory.component)) return [];
    return { inventory, members: members.filter((member) => own.includes(member) || !poolIn(member)) };
  });
}
