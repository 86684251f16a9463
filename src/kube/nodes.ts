import { byName } from '../base/text.js';
import type { Api } from './client/api.js';
import { NODE } from './kinds.js';
import type { KubeObject } from './objects.js';
import { OS } from './placement.js';
import { withoutTransientTaints } from './taints.js';
import type { Node } from './types.js';

const CONTROL_PLANE_ROLES = ['node-role.kubernetes.io/control-plane', 'node-role.kubernetes.io/master'];

/** Drops the bulk of a Node: its image list, its field managers and other tools' annotations. */
export function slimNode({ apiVersion, kind, metadata, spec, status = {} }: Node): Node {
  const { name, uid, resourceVersion, labels } = metadata;
  const annotations = Object.fromEntries(
    Object.entries(metadata.annotations ?? {}).filter(([key]) => key.startsWith('tasd/')),
  );
  const { allocatable, capacity, addresses, daemonEndpoints, nodeInfo } = status;
  const conditions = status.conditions?.filter(({ type }) => type === 'Ready');
  return {
    apiVersion,
    kind,
    metadata: { name, uid, resourceVersion, labels, annotations },
    spec,
    status: { allocatable, capacity, addresses, daemonEndpoints, nodeInfo, conditions },
  };
}

export async function listNodes(api: Api): Promise<Node[]> {
  const nodes = await api.list<Node>(NODE, { slim: slimNode });
  return nodes.sort((a, b) => byName(a.metadata.name, b.metadata.name));
}

export function isControlPlane({ metadata: { labels = {} } }: Node): boolean {
  return CONTROL_PLANE_ROLES.some((role) => role in labels);
}

export function isWindows({ metadata }: Node): boolean {
  return metadata.labels?.[OS] === 'windows';
}

/** Whether the node belongs to Fargate or a virtual kubelet. Such a node is no real machine, and runs no DaemonSet. */
export function isVirtual({ metadata: { labels = {} } }: Node): boolean {
  return labels['eks.amazonaws.com/compute-type'] === 'fargate' || labels.type === 'virtual-kubelet';
}

/**
 * Whether the node is a Linux machine that takes ordinary pods.
 * A control-plane node counts too, unless it is tainted against ordinary pods and lacks the worker label.
 */
export function isWorker(node: Node): boolean {
  if (isWindows(node) || isVirtual(node)) return false;
  const closed = withoutTransientTaints(node).spec?.taints?.some(
    ({ key, effect }) => effect !== 'PreferNoSchedule' && !key.startsWith('node.kubernetes.io/'),
  );
  return !isControlPlane(node) || !closed || 'node-role.kubernetes.io/worker' in (node.metadata.labels ?? {});
}

export function namesOf(objects: readonly KubeObject[]): string[] {
  return objects.map(({ metadata }) => metadata.name);
}
