import { omit } from 'es-toolkit';
import { createHash } from 'node:crypto';
import { valueAt } from '../../base/data.js';
import { FIELD_MANAGER } from '../../kube/client/api.js';
import { COMPONENT_LABEL, MANAGED_BY, NAME_LABEL } from '../../kube/labels.js';
import {
  controllerOf,
  keyOf,
  type KubeObject,
  managersOf,
  withMetadata,
  withoutServerFields,
} from '../../kube/objects.js';

export const ID_LABEL = 'applyset.kubernetes.io/id';
export const PART_OF = 'applyset.kubernetes.io/part-of';
/**
 * An annotation with the component and the object's own key, so that a copy under another name does not count as
 * tasd's.
 */
export const OWNER = 'tasd/owner';
/** Marks an object that `remove --orphan` gave up. Its value is the set of the fields that tasd had applied. */
export const ORPHANED = 'tasd/orphaned';
/** The manifest of the last client-side apply, as kubectl and Argo CD store it. */
export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** The namespace of the inventories and the lock. Kubernetes does not let anyone delete it. */
export const RECORDS_NAMESPACE = 'kube-system';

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
  return applySetId(`${inventoryName(component)}.${RECORDS_NAMESPACE}.ConfigMap.`);
}

export function markOwned(object: KubeObject, component: string): KubeObject {
  return withMetadata(object, {
    labels: { [PART_OF]: setIdOf(component) },
    annotations: { [OWNER]: `${component}:${keyOf(object)}` },
  });
}

/** Who manages an object. */
export interface Manager {
  /** It is `none` between `remove --orphan` and the next tool's first apply. */
  readonly tool: 'tasd' | 'Helm' | 'Flux' | 'Argo CD' | 'kubectl' | 'other' | 'none';
  /** tasd's component, or the tool's release or application, if the object names it. */
  readonly name?: string;
  /** Whether the manager is a tool or a controller other than tasd that would overwrite or delete the object later. */
  readonly claims: boolean;
  /** Completes "It is managed by ...". */
  readonly description: string;
}

type Mark = readonly [place: 'labels' | 'annotations', key: string];

/** A tool that keeps a record of its objects, and so changes or deletes them later. */
interface Tool {
  readonly tool: Manager['tool'];
  /** The tool's word for a set of objects, such as "release". */
  readonly unit?: string;
  readonly fieldManager: RegExp;
  /** Labels and annotations whose value names the set. Any one of them shows that the tool claims the object. */
  readonly marks: readonly Mark[];
  /** A label that also names the set. It is no claim, since other tools use the same key. */
  readonly commonMark?: Mark;
}

/** Flux comes before Helm, whose marks its helm-controller sets too. */
const TOOLS: readonly Tool[] = [
  {
    tool: 'Flux',
    unit: 'HelmRelease',
    fieldManager: /^helm-controller$/,
    marks: [['labels', 'helm.toolkit.fluxcd.io/name']],
  },
  {
    tool: 'Helm',
    unit: 'release',
    fieldManager: /^helm$/,
    marks: [['annotations', 'meta.helm.sh/release-name']],
  },
  {
    tool: 'Flux',
    unit: 'Kustomization',
    fieldManager: /^kustomize-controller$/,
    marks: [['labels', 'kustomize.toolkit.fluxcd.io/name']],
  },
  {
    tool: 'Argo CD',
    fieldManager: /^argocd-(application-)?controller$/,
    marks: [
      ['annotations', 'argocd.argoproj.io/tracking-id'],
      ['labels', 'argocd.argoproj.io/instance'],
    ],
    commonMark: ['labels', 'app.kubernetes.io/instance'],
  },
];

/** Matches the keys of the `marks` in `TOOLS`, and of the namespace marks that Helm and Flux set beside them. */
const CLAIM_KEY =
  /^(meta\.helm\.sh\/release|(helm|kustomize)\.toolkit\.fluxcd\.io\/name|argocd\.argoproj\.io\/(tracking-id|instance)$)/;

/** The component that the object's PART_OF label and OWNER annotation both name. */
function markedFor(live: KubeObject): string | undefined {
  const { labels, annotations } = live.metadata;
  const [component = ''] = annotations?.[OWNER]?.split(':') ?? [];
  const marked =
    annotations?.[OWNER] === `${component}:${keyOf(live)}` && labels?.[PART_OF] === setIdOf(component);
  return marked ? component : undefined;
}

/**
 * Whether an object has tasd's marks for its own name, although tasd never wrote it. Restoring a backup makes such an
 * object, since the server credits all fields of a new object to whoever creates it.
 */
export function isRecreatedWithMarks(live: KubeObject): boolean {
  return markedFor(live) !== undefined && !managersOf(live).includes(FIELD_MANAGER);
}

/** The field managers that own a label or an annotation. */
export function settersOf({ metadata }: KubeObject, [place, key]: Mark): string[] {
  return (metadata.managedFields ?? [])
    .filter(({ fieldsV1 }) => valueAt(fieldsV1, ['f:metadata', `f:${place}`, `f:${key}`]) !== undefined)
    .map(({ manager = '' }) => manager);
}

function isSetByOthers(live: KubeObject, mark: Mark): boolean {
  return settersOf(live, mark).some((manager) => manager !== FIELD_MANAGER);
}

/**
 * The tool (Helm, Flux or Argo CD) that has written or marked an object. A mark that only tasd applied does not
 * count, since it came from the user's config.
 */
function claimingTool(live: KubeObject, appliedByTasd: boolean): Manager | undefined {
  const valueOf = ([place, key]: Mark) => live.metadata[place]?.[key];
  const counts = (mark: Mark) => !!valueOf(mark) && (!appliedByTasd || isSetByOthers(live, mark));
  const found =
    TOOLS.find(({ marks }) => marks.some(counts)) ??
    TOOLS.find(({ fieldManager }) => managersOf(live).some((manager) => fieldManager.test(manager)));
  if (!found) return undefined;
  const { tool, unit, marks, commonMark } = found;
  const mark =
    marks.find(valueOf) ?? (commonMark && isSetByOthers(live, commonMark) ? commonMark : undefined);
  // Argo CD's tracking ID has the application before its first colon.
  const name = mark && valueOf(mark)?.split(':')[0];
  return { tool, name, claims: true, description: unit && name ? `the ${tool} ${unit} "${name}"` : tool };
}

function isKubectl(manager: string): boolean {
  return manager.startsWith('kubectl');
}

/**
 * The tool that the managed-by label names. On an object that `remove --orphan` gave up, the label came from the
 * user's own manifest. It counts there only if a tool other than kubectl has set it since.
 */
function namedManager(live: KubeObject): string | undefined {
  const { labels = {}, annotations = {} } = live.metadata;
  const isOwn = annotations[ORPHANED] && settersOf(live, ['labels', MANAGED_BY]).every(isKubectl);
  return isOwn ? undefined : labels[MANAGED_BY];
}

function claimBy({ kind, name }: { kind: string; name: string }): Manager {
  return { tool: 'other', name, claims: true, description: `${kind} ${name}` };
}

/**
 * A claim by an owner reference, a managed-by label or another ApplySet. Controllers and policies add these to
 * anyone's objects, so they count only on an object without tasd's marks.
 */
function otherClaim(live: KubeObject): Manager | undefined {
  const { labels = {}, annotations = {}, ownerReferences: [owner] = [] } = live.metadata;
  const [name, set] = [namedManager(live), labels[PART_OF]];
  if (owner) return claimBy(owner);
  if (name && name !== 'tasd') {
    const known = TOOLS.find(({ tool }) => tool === name);
    return { tool: known?.tool ?? 'other', claims: true, description: name };
  }
  return set && !annotations[OWNER]
    ? { tool: 'other', name: set, claims: true, description: `the ApplySet ${set}` }
    : undefined;
}

/**
 * The claim on an object that was restored with tasd's marks. The labels and the other owners came back with the marks,
 * and were no claim before. So only a controller counts.
 */
function claimOnRestored(live: KubeObject): Manager | undefined {
  const owner = controllerOf(live);
  return owner && claimBy(owner);
}

function describeFieldManagers(live: KubeObject): string {
  const managers = [...new Set(managersOf(live))].map((manager) => `"${manager}"`).join(', ');
  return managers ? `the field manager ${managers}` : 'an unknown owner';
}

/** Decides who manages a live object. A claim by Helm, Flux or Argo CD wins over tasd's own marks. */
export function whoManages(live: KubeObject): Manager {
  const isRecreated = isRecreatedWithMarks(live);
  const component = isRecreated ? undefined : markedFor(live);
  const ofTool = claimingTool(live, component !== undefined);
  if (ofTool) return ofTool;
  if (component) return { tool: 'tasd', name: component, claims: false, description: 'tasd' };
  const claim = isRecreated ? claimOnRestored(live) : otherClaim(live);
  if (claim) return claim;
  if (managersOf(live).some(isKubectl)) return { tool: 'kubectl', claims: false, description: 'kubectl' };
  return live.metadata.annotations?.[ORPHANED]
    ? { tool: 'none', claims: false, description: 'no tool' }
    : { tool: 'other', claims: false, description: describeFieldManagers(live) };
}

/** The component of tasd's that owns a live object. */
export function ownerOf(live: KubeObject): string | undefined {
  const { tool, name } = whoManages(live);
  return tool === 'tasd' ? name : undefined;
}

/** Describes the other tool or controller that claims an object, and that would overwrite or delete it later. */
export function claimantOf(live: KubeObject): string | undefined {
  const { claims, description } = whoManages(live);
  return claims ? description : undefined;
}

/** The component that owned an object before it was restored from a backup. --adopt takes such an object back. */
export function restoredFor(live: KubeObject): string | undefined {
  return isRecreatedWithMarks(live) && !claimantOf(live) ? markedFor(live) : undefined;
}

/**
 * Whether an object under the name of one of tasd's records is that record. Its field managers do not count, since a
 * record that was restored from a backup has others.
 */
export function isRecordOf(appName: string, { metadata }: KubeObject): boolean {
  return metadata.labels?.[NAME_LABEL] === appName;
}

/** Completes "It belongs to ...". */
export function describeOwner(live: KubeObject): string {
  const { tool, name = '', description } = whoManages(live);
  if (tool === 'tasd') return `tasd's ${name} component`;
  return tool === 'kubectl' ? describeFieldManagers(live) : description;
}

/** Whether Helm, Flux or Argo CD claims an object. Only such a claim gives way to --take-ownership. */
export function isClaimedByTool(live: KubeObject): boolean {
  const { tool } = whoManages(live);
  return TOOLS.some((each) => each.tool === tool);
}

/** Whether --adopt may take an object: nobody claims it, or --take-ownership overrides the claim. */
export function isAdoptable(live: KubeObject, takeOwnership = false): boolean {
  return claimantOf(live) ? takeOwnership && isClaimedByTool(live) : !ownerOf(live);
}

/** Whether a label or an annotation is one that only an object's installer sets. */
export function isInstallersMark(key: string): boolean {
  return key === MANAGED_BY || key === COMPONENT_LABEL || CLAIM_KEY.test(key);
}

export function isToolsFieldManager(manager: string): boolean {
  return TOOLS.some(({ fieldManager }) => fieldManager.test(manager));
}

/** A merge patch of the metadata that takes off the marks of Helm, Flux and Argo CD, whoever set them. */
export function withoutClaims({ metadata }: KubeObject) {
  const nulls = (fields: object = {}) =>
    Object.fromEntries(Object.keys(fields).flatMap((key) => (CLAIM_KEY.test(key) ? [[key, null]] : [])));
  return { labels: nulls(metadata.labels), annotations: nulls(metadata.annotations) };
}

const STAMPED = [OWNER, ORPHANED, LAST_APPLIED];

/**
 * An object without the fields and marks that the server, kubectl and tasd add, and without the annotations in
 * `more`.
 */
export function asWritten(object: KubeObject, more: readonly string[] = []): KubeObject {
  const bare = withoutServerFields(object);
  const { labels = {}, annotations = {}, ...metadata } = bare.metadata;
  const own = { labels: omit(labels, [PART_OF]), annotations: omit(annotations, [...STAMPED, ...more]) };
  return withMetadata({ ...bare, metadata }, own);
}
