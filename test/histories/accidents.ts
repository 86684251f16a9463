import { PatchStrategy } from '@kubernetes/client-node';
import { sortBy } from 'es-toolkit';
import { type Observer, unlessMissing } from './observer.js';
import { componentOf, isRecord, type Item, nameOf, type State } from './state.js';
import type { Accident } from './steps.js';

const isOwn = (item: Item) => componentOf(item) !== undefined && !isRecord(item);

const TARGETS = {
  workload: (item: Item) => /^(DaemonSet|Deployment)$/.test(item.kind),
  object: (item: Item) => isOwn(item) || item.kind === 'NodeResourceTopology',
  record: isRecord,
  'add a key': (item: Item) => isOwn(item) && /^(Secret|ConfigMap)$/.test(item.kind),
  'add a neighbour': (item: Item) => isOwn(item) && item.kind === 'Namespace',
};

export function mergeInto(
  { api }: Observer,
  { apiVersion, kind, metadata }: Item,
  patch: { metadata?: object; data?: object },
) {
  const body = {
    apiVersion,
    kind,
    ...patch,
    metadata: { name: metadata.name, namespace: metadata.namespace, ...patch.metadata },
  };
  return api
    .patch(body, undefined, undefined, 'someone', undefined, PatchStrategy.MergePatch)
    .catch(unlessMissing);
}

/** Makes an accident happen, and returns it as a command. Undefined if the cluster has nothing that it could hit. */
export async function cause(step: Accident, observer: Observer, state: State): Promise<string | undefined> {
  if (step.accident === 'relabel') {
    const node = { apiVersion: 'v1', kind: 'Node', metadata: { name: step.node } };
    await mergeInto(observer, node, { metadata: { labels: { pool: step.pool } } });
    return `kubectl label node ${step.node} --overwrite pool${step.pool ? `=${step.pool}` : '-'}`;
  }
  const matches = TARGETS[step.accident === 'delete' ? step.target : step.accident];
  const candidates = sortBy([...state.objects, ...state.topologies].filter(matches), [nameOf]);
  const item = candidates[step.choice % candidates.length];
  if (!item) return undefined;
  const { name, namespace } = item.metadata;
  const subject = `${item.kind.toLowerCase()} ${name}${namespace ? ` -n ${namespace}` : ''}`;

  if (step.accident === 'delete') {
    await observer.api
      .delete(item, undefined, undefined, undefined, undefined, 'Background')
      .catch(unlessMissing);
    const lost = (each: Item) =>
      each === item || (item.kind === 'Namespace' && each.metadata.namespace === name);
    observer.deleted = [
      ...observer.deleted,
      ...state.objects.filter((each) => each.kind === 'DaemonSet' && lost(each)),
    ];
    return `kubectl delete ${subject}`;
  }
  if (step.accident === 'add a key') {
    const patch = { data: { theirs: btoa('theirs') } };
    await mergeInto(observer, item, patch);
    return `kubectl patch ${subject} -p '${JSON.stringify(patch)}'`;
  }
  const metadata = { name: `neighbour-${step.choice}`, namespace: name };
  await observer.api.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
  return `kubectl create configmap ${metadata.name} -n ${name}`;
}
