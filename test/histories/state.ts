import type { V1DaemonSet, V1ObjectMeta } from '@kubernetes/client-node';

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

/** The cluster at one moment. */
export interface State {
  readonly nodes: readonly Item[];
  readonly topologies: readonly Item[];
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
  return /^ConfigMap kube-system\/tasd-(api|rte|nfd|scheduler)$/.exec(nameOf(item))?.[1];
}

export function isRecord(item: Item): boolean {
  return isHistory(item) || inventoryOf(item) !== undefined;
}

/** Undefined for the history, and for what is not tasd's. */
export function componentOf(item: Item): string | undefined {
  return inventoryOf(item) ?? item.metadata.annotations?.['tasd/owner']?.split(':')[0];
}

export function poolOf({ metadata }: Item): string | undefined {
  return metadata.labels?.['tasd/pool'];
}

export function isListed(item: Item, objects: readonly Item[]): boolean {
  const inventory = objects.find((each) => inventoryOf(each) === componentOf(item))?.data?.inventory;
  const { members = [] } = JSON.parse(inventory ?? '{}') as {
    members?: { kind: string; name: string; namespace?: string }[];
  };
  return members.some(
    ({ kind, name, namespace }) =>
      kind === item.kind && name === item.metadata.name && namespace === item.metadata.namespace,
  );
}

/** The nodes have no taints, so their labels alone decide. */
export function selects({ spec }: DaemonSet, { metadata: { labels = {} } }: Item): boolean {
  const { nodeSelector = {}, affinity } = spec?.template.spec ?? {};
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const meets = ({ key, operator, values = [] }: { key: string; operator: string; values?: string[] }) => {
    const holds = operator.endsWith('In') ? values.includes(labels[key] ?? '') : key in labels;
    return operator.includes('Not') ? !holds : holds;
  };
  return (
    Object.entries(nodeSelector).every(([key, value]) => labels[key] === value) &&
    (terms?.some(({ matchExpressions = [] }) => matchExpressions.every(meets)) ?? true)
  );
}

/** Every DaemonSet of these histories is an updater. */
export function updatersOn(node: Item, objects: readonly Item[]): Item[] {
  return objects.filter((each) => each.kind === 'DaemonSet' && selects(each as DaemonSet, node));
}

/** The updater that last wrote an NRT. RTE makes the Node its owner, and NFD its own Namespace. */
export function writerOf({ metadata }: Item): string | undefined {
  return { Node: 'rte', Namespace: 'nfd' }[metadata.ownerReferences?.[0]?.kind ?? ''];
}
