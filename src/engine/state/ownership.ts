import { createHash } from 'node:crypto';
import { omit } from '../../base/data.js';
import { FIELD_MANAGER } from '../../kube/client/api.js';
import { keyOf, type KubeObject, managersOf, withMetadata, withoutServerFields } from '../../kube/objects.js';

export const MANAGED_BY = 'app.kubernetes.io/managed-by';
export const NAME_LABEL = 'app.kubernetes.io/name';
export const COMPONENT_LABEL = 'app.kubernetes.io/component';
export const STACK_LABEL = 'app.kubernetes.io/part-of';
export const STACK_NAME = 'topology-aware-scheduling';
export const ID_LABEL = 'applyset.kubernetes.io/id';
export const PART_OF = 'applyset.kubernetes.io/part-of';
/** Ties the marks to one object, so that a copy under another name does not count as tasd's. */
export const OWNER = 'tasd/owner';

/** Holds the inventories and the lock. It cannot be deleted. */
export const HOME = 'kube-system';

/** The component label of the objects that hold the revisions. */
export const HISTORY_COMPONENT = 'history';

export function inventoryName(component: string): string {
  return `tasd-${component}`;
}

/** The ID of an ApplySet, from "name.namespace.Kind.group" of its parent. */
export function applySetId(parent: string): string {
  return `applyset-${createHash('sha256').update(parent).digest('base64url')}-v1`;
}

export function setIdOf(component: string): string {
  return applySetId(`${inventoryName(component)}.${HOME}.ConfigMap.`);
}

export function recommendedLabels(name: string, component: string): Record<string, string> {
  return {
    [NAME_LABEL]: name,
    'app.kubernetes.io/instance': `tasd-${component}`,
    [COMPONENT_LABEL]: component,
    [STACK_LABEL]: STACK_NAME,
    [MANAGED_BY]: 'tasd',
  };
}

export function markOwned(object: KubeObject, component: string): KubeObject {
  return withMetadata(object, {
    labels: { [PART_OF]: setIdOf(component) },
    annotations: { [OWNER]: `${component}:${keyOf(object)}` },
  });
}

/** The component that owns a live object: it bears both marks, and tasd did apply it. */
export function ownerOf(live: KubeObject): string | undefined {
  const { labels, annotations } = live.metadata;
  const [component = ''] = annotations?.[OWNER]?.split(':') ?? [];
  const marked =
    annotations?.[OWNER] === `${component}:${keyOf(live)}` && labels?.[PART_OF] === setIdOf(component);
  return marked && managersOf(live).includes(FIELD_MANAGER) ? component : undefined;
}

/** The tool or controller that lays claim to an object, and would fight for it. */
export function claimantOf(live: KubeObject): string | undefined {
  const { labels = {}, annotations = {}, ownerReferences: [owner] = [] } = live.metadata;
  const release = annotations['meta.helm.sh/release-name'];
  const flux = labels['kustomize.toolkit.fluxcd.io/name'];
  if (release) return `the Helm release "${release}"`;
  if (flux) return `the Flux Kustomization "${flux}"`;
  if (annotations['argocd.argoproj.io/tracking-id'] ?? labels['argocd.argoproj.io/instance'])
    return 'Argo CD';
  if (owner) return `${owner.kind} ${owner.name}`;
  if (labels[MANAGED_BY] && labels[MANAGED_BY] !== 'tasd') return labels[MANAGED_BY];
  return labels[PART_OF] && !annotations[OWNER] ? `the ApplySet ${labels[PART_OF]}` : undefined;
}

/** Completes "It belongs to ...". */
export function describeOwner(live: KubeObject): string {
  const component = ownerOf(live);
  if (component) return `tasd's ${component} component`;
  const managers = [...new Set(managersOf(live))].map((manager) => `"${manager}"`).join(', ');
  return claimantOf(live) ?? (managers ? `the field manager ${managers}` : 'an unknown owner');
}

const STAMPED = [OWNER, 'kubectl.kubernetes.io/last-applied-configuration'];

/** An object without what the server, kubectl and tasd stamp on it, nor the annotations in `more`. */
export function asWritten(object: KubeObject, more: readonly string[] = []): KubeObject {
  const bare = withoutServerFields(object);
  const { labels, annotations, ...metadata } = bare.metadata;
  const own = { labels: omit(labels, [PART_OF]), annotations: omit(annotations, [...STAMPED, ...more]) };
  return withMetadata({ ...bare, metadata }, own);
}
