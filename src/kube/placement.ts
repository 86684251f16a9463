import { isJoiningOrLeaving, isTransient } from './taints.js';
import type {
  LabelSelector,
  Node,
  NodeAffinity,
  NodeSelectorTerm,
  PodSpec,
  Requirement,
  Taint,
  Toleration,
  Workload,
} from './types.js';

export type Placement = Pick<PodSpec, 'nodeName' | 'nodeSelector' | 'affinity' | 'tolerations'>;

export const HOSTNAME = 'kubernetes.io/hostname';
export const OS = 'kubernetes.io/os';
export const ARCH = 'kubernetes.io/arch';

// The DaemonSet controller adds tolerations for these taints to every pod.
const DAEMON_TOLERATED = /^node\.kubernetes\.io\/(unschedulable|(disk|memory|pid)-pressure)$/;
const OUTAGE = /^node\.kubernetes\.io\/(not-ready|unreachable)$/;

function satisfies(
  values: Readonly<Record<string, string>>,
  { key, operator, values: wanted = [] }: Requirement,
): boolean {
  const value = values[key];
  if (value === undefined) return operator === 'NotIn' || operator === 'DoesNotExist';
  if (operator === 'Gt') return Number(value) > Number(wanted[0]);
  if (operator === 'Lt') return Number(value) < Number(wanted[0]);
  return operator === 'Exists' || operator === (wanted.includes(value) ? 'In' : 'NotIn');
}

/** Whether the pod's node name, node selector and required node affinity all admit the node. */
export function selects(spec: Placement, { metadata: { name, labels = {} } }: Node): boolean {
  const terms =
    spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const affine = terms?.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchExpressions.every((requirement) => satisfies(labels, requirement)) &&
      matchFields.every((requirement) => satisfies({ 'metadata.name': name }, requirement)),
  );
  const selected = matchesSelector({ matchLabels: spec.nodeSelector }, labels);
  return (spec.nodeName || name) === name && selected && affine !== false;
}

export function tolerates({ key, operator, value, effect }: Toleration, taint: Taint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  return operator === 'Exists' || (key === taint.key && (value ?? '') === (taint.value ?? ''));
}

/** The taints that keep the pod off the node. */
export function barringTaints(spec: Placement, node: Node): Taint[] {
  return (node.spec?.taints ?? []).filter(
    (taint) =>
      taint.effect !== 'PreferNoSchedule' &&
      !spec.tolerations?.some((toleration) => tolerates(toleration, taint)),
  );
}

/**
 * The taints that keep a DaemonSet off the node for good.
 * Taints that a node has only during an outage, or while it joins or leaves the cluster, do not count.
 */
export function daemonBarringTaints(spec: Placement, node: Node): Taint[] {
  return barringTaints(spec, node).filter(
    (taint) => !DAEMON_TOLERATED.test(taint.key) && !OUTAGE.test(taint.key) && !isTransient(taint),
  );
}

/** Whether a DaemonSet with this pod spec puts a pod on the node. */
export function runsDaemon(spec: Placement, node: Node): boolean {
  return selects(spec, node) && daemonBarringTaints(spec, node).length === 0;
}

export function serves(daemonSet: Workload, node: Node): boolean {
  return runsDaemon(daemonSet.spec.template.spec, node);
}

/** Whether the DaemonSet should have a pod on the node at present. A node that is joining or leaving may have none. */
export function expectsPod(daemonSet: Workload, node: Node): boolean {
  return serves(daemonSet, node) && !isJoiningOrLeaving(node);
}

/** Whether a DaemonSet's pod that already runs on the node stays there. Only a NoExecute taint evicts a running pod. */
export function staysOn({ spec: { template } }: Workload, node: Node): boolean {
  return (
    selects(template.spec, node) &&
    daemonBarringTaints(template.spec, node).every(({ effect }) => effect !== 'NoExecute')
  );
}

/** A required node affinity that a node meets if it meets any of the terms. */
export function requiring(nodeSelectorTerms: NodeSelectorTerm[]): NodeAffinity {
  return { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } };
}

/** A placement's node selector and required node affinity, as terms of one node affinity. */
export function termsOf({ nodeSelector = {}, affinity }: Placement): NodeSelectorTerm[] {
  const selected = Object.keys(nodeSelector)
    .sort()
    .map((key) => ({ key, operator: 'In', values: [nodeSelector[key] ?? ''] }));
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return (terms ?? [{}]).map((term) => ({
    ...term,
    matchExpressions: [...selected, ...(term.matchExpressions ?? [])],
  }));
}

export function formatTaint({ key, value, effect }: Taint): string {
  return `${key}${value ? `=${value}` : ''}:${effect}`;
}

export function matchesSelector(
  { matchLabels = {}, matchExpressions = [] }: LabelSelector,
  labels: Readonly<Record<string, string>>,
): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every((requirement) => satisfies(labels, requirement))
  );
}

/** A label selector as a query string. */
export function formatSelector({ matchLabels = {}, matchExpressions = [] }: LabelSelector): string {
  const expressions = matchExpressions.map(({ key, operator, values = [] }) => {
    if (operator === 'Exists') return key;
    return operator === 'DoesNotExist' ? `!${key}` : `${key} ${operator.toLowerCase()} (${values.join(',')})`;
  });
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...expressions].join(',');
}

const SELECTOR_FORMS: [RegExp, (match: string[]) => Omit<Requirement, 'key'>][] = [
  [
    /^([-\w./]+)\s*(==?|!=)\s*([-\w.]*)$/,
    ([, , sign, value = '']) => ({ operator: sign === '!=' ? 'NotIn' : 'In', values: [value] }),
  ],
  [
    /^([-\w./]+)\s+(in|notin)\s*\(([-\w.,\s]*)\)$/,
    ([, , word, list = '']) => ({
      operator: word === 'in' ? 'In' : 'NotIn',
      values: list.split(',').map((value) => value.trim()),
    }),
  ],
  [/^!\s*([-\w./]+)$/, () => ({ operator: 'DoesNotExist' })],
  [/^([-\w./]+)$/, () => ({ operator: 'Exists' })],
];

/** A predicate for a selector as kubectl's -l takes it, or undefined if it is malformed. */
export function parseSelector(selector: string): ((node: Node) => boolean) | undefined {
  const requirements: Requirement[] = [];
  for (const part of selector.split(/,(?![^(]*\))/).map((text) => text.trim())) {
    const [pattern, build] = SELECTOR_FORMS.find(([form]) => form.test(part)) ?? [];
    const match = pattern?.exec(part);
    if (!match || !build) return undefined;
    requirements.push({ key: match[1] ?? '', ...build(match) });
  }
  return (node) => matchesSelector({ matchExpressions: requirements }, node.metadata.labels ?? {});
}
