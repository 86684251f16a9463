import type { V1DaemonSet, V1Node, V1ObjectMeta, V1Pod } from '@kubernetes/client-node';

export interface Item {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: Pick<V1ObjectMeta, keyof V1ObjectMeta> & { name: string };
  readonly data?: Record<string, string>;
  readonly attributes?: readonly { name: string; value: string }[];
  readonly spec?: object;
  readonly status?: object;
}

export type DaemonSet = Item & Pick<V1DaemonSet, 'spec' | 'status'>;
export type Pod = Item & Pick<V1Pod, 'spec' | 'status'>;

export const UPDATERS = ['rte', 'nfd'];
/** Every value that someone other than tasd puts into a Secret or a ConfigMap. */
export const THEIRS = btoa('theirs');
/** No image of this registry ever starts. */
export const FAILING_REGISTRY = 'failing.example';
/** The admission policy refuses pods without this label, for as long as the ConfigMap `POLICY_SWITCH` exists. */
export const REQUIRED_LABEL = 'team';
export const POLICY_SWITCH = { namespace: 'default', name: 'pods-need-a-team' };
/** The namespace and the name of another tool's updater, and the label and taint of its nodes. */
export const THEIR_UPDATER = 'their-updater';

/** The cluster at one moment. */
export interface State {
  readonly nodes: readonly Item[];
  readonly topologies: readonly Item[];
  readonly pods: readonly Pod[];
  /** The objects and the records, without what the control plane makes by itself. */
  readonly objects: readonly Item[];
  /** DaemonSets that were deleted by hand, and that an inventory still lists. They are broken, not absent. */
  readonly broken: readonly Item[];
}

export function nameOf({ kind, metadata }: Item): string {
  return `${kind} ${[metadata.namespace, metadata.name].filter(Boolean).join('/')}`;
}

export function isHistory(item: Item): boolean {
  return / kube-system\/tasd-(history|revision-.*)$/.test(nameOf(item));
}

/** The component that an inventory is for. */
export function inventoryOf(item: Item): string | undefined {
  return /^ConfigMap kube-system\/tasd-(api|rte|nfd|scheduler|routing)$/.exec(nameOf(item))?.[1];
}

/** The component that a canary's backup is for. */
export function backupOf(item: Item): string | undefined {
  return /^Secret kube-system\/tasd-(rte|nfd)-canary$/.exec(nameOf(item))?.[1];
}

export function isRecord(item: Item): boolean {
  return isHistory(item) || (inventoryOf(item) ?? backupOf(item)) !== undefined;
}

export function isClaimed({ metadata }: Item): boolean {
  return metadata.annotations?.['meta.helm.sh/release-name'] !== undefined;
}

/** Undefined for the history, and for what is not tasd's. */
export function componentOf(item: Item): string | undefined {
  const marked = isClaimed(item) ? undefined : item.metadata.annotations?.['tasd/owner']?.split(':')[0];
  return inventoryOf(item) ?? backupOf(item) ?? marked;
}

/** The component that an object or a pod was made for. The labels stay when it passes to another tool. */
export function madeFor({ metadata: { labels = {} } }: Item): string | undefined {
  const isOfStack = labels['app.kubernetes.io/part-of'] === 'topology-aware-scheduling';
  return isOfStack ? labels['app.kubernetes.io/component'] : undefined;
}

export function poolOf({ metadata }: Item): string | undefined {
  return metadata.labels?.['tasd/pool'];
}

export function installed({ objects, broken }: State): Item[] {
  return [...objects, ...broken];
}

/** The names of what an inventory lists as wanted, or as kept. */
export function listedIn(inventory: Item | undefined, list: 'members' | 'kept'): string[] {
  const lists = JSON.parse(inventory?.data?.inventory ?? '{}') as Partial<
    Record<typeof list, { apiVersion: string; kind: string; name: string; namespace?: string }[]>
  >;
  return (lists[list] ?? []).map(({ apiVersion, kind, ...metadata }) =>
    nameOf({ apiVersion, kind, metadata }),
  );
}

export function isListed(item: Item, objects: readonly Item[]): boolean {
  const component = componentOf(item);
  const inventory = component ? objects.find((each) => inventoryOf(each) === component) : undefined;
  return listedIn(inventory, 'members').includes(nameOf(item));
}

/** Whether the garbage collector deletes the object, because none of its owners is among the others. */
export function hasLostItsOwners({ metadata: { ownerReferences = [] } }: Item, others: readonly Item[]) {
  const exists = ({ uid }: { uid: string }) => others.some(({ metadata }) => metadata.uid === uid);
  return ownerReferences.length > 0 && !ownerReferences.some(exists);
}

export function isWorkload({ kind }: Item): boolean {
  return kind === 'DaemonSet' || kind === 'Deployment';
}

export function templateOf(workload: Item) {
  return (workload as DaemonSet).spec?.template;
}

/** The image of a workload or a pod, if it is one that never starts. */
export function failingImageOf(item: Item): string | undefined {
  const spec = item.kind === 'Pod' ? (item as Pod).spec : templateOf(item)?.spec;
  return spec?.containers.find(({ image }) => image?.startsWith(FAILING_REGISTRY))?.image;
}

/** Whether the admission policy is among the objects, and refuses the pods of this workload. */
export function isRefused(workload: Item, objects: readonly Item[]): boolean {
  const inForce = objects.some(({ metadata }) => metadata.name === POLICY_SWITCH.name);
  return inForce && !templateOf(workload)?.metadata?.labels?.[REQUIRED_LABEL];
}

/** Whether a canary holds the DaemonSet's rollout back. */
export function isOnTrial(item: Item): boolean {
  return (item as DaemonSet).spec?.updateStrategy?.type === 'OnDelete';
}

export function isReady({ metadata, status }: Pod): boolean {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  return ready?.status === 'True' && !metadata.deletionTimestamp;
}

export function selects(daemonSet: Item, node: Item): boolean {
  const { nodeSelector = {}, affinity, tolerations = [] } = templateOf(daemonSet)?.spec ?? {};
  const { labels = {} } = node.metadata;
  const taints = (node as Pick<V1Node, 'spec'>).spec?.taints ?? [];
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const meets = ({ key, operator, values = [] }: { key: string; operator: string; values?: string[] }) => {
    const holds = operator.endsWith('In') ? values.includes(labels[key] ?? '') : key in labels;
    return operator.includes('Not') ? !holds : holds;
  };
  return (
    taints.every((taint) => tolerations.some(({ key }) => !key || key === taint.key)) &&
    Object.entries(nodeSelector).every(([key, value]) => labels[key] === value) &&
    (terms?.some(({ matchExpressions = [] }) => matchExpressions.every(meets)) ?? true)
  );
}

/** Every DaemonSet of these histories is an updater. */
export function updatersOn(node: Item, objects: readonly Item[]): Item[] {
  return objects.filter((each) => each.kind === 'DaemonSet' && selects(each, node));
}

/** The updater that last wrote an NRT. RTE makes the Node its owner, and NFD its own Namespace. */
export function writerOf({ metadata }: Item): string | undefined {
  return { Node: 'rte', Namespace: 'nfd' }[metadata.ownerReferences?.[0]?.kind ?? ''];
}
