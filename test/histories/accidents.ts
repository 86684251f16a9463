import { sortBy } from 'es-toolkit';
import { type Observer, within } from './observer.js';
import { HELM_MARKS, TEMPLATE_HASH, THEIR_DAEMON_SET, THEIR_NODES, THEIR_RELEASE } from './other-tools.js';
import {
  componentOf,
  isReady,
  isRecord,
  isWorkload,
  type Item,
  madeFor,
  nameOf,
  POLICY_SWITCH,
  REQUIRED_LABEL,
  type State,
  THEIR_UPDATER,
  THEIRS,
} from './state.js';
import type { Accident } from './steps.js';

/** What is needed of the simulated nodes. */
interface Machines {
  add(
    name: string,
    options: { labels: Record<string, string>; taints?: typeof THEIR_NODES.taints },
  ): Promise<void>;
  setReady(name: string, ready: boolean): Promise<void>;
}

interface Scene {
  readonly observer: Observer;
  readonly machines: Machines;
  readonly state: State;
}

type Of<Name> = Accident & { accident: Name };
/** The accident as a command. Undefined if the cluster has nothing that it could hit. */
type Caused = Promise<string | undefined>;

const PATIENCE_MS = 20_000;

const isOwn = (item: Item) => componentOf(item) !== undefined && !isRecord(item);
const hasKeys = (item: Item) => isOwn(item) && /^(Secret|ConfigMap)$/.test(item.kind);
const nodeNamed = (name: string) => ({ apiVersion: 'v1', kind: 'Node', metadata: { name } });
const has = (items: readonly Item[], name: string) => items.some(({ metadata }) => metadata.name === name);

const TARGETS = {
  workload: (item: Item) => isOwn(item) && isWorkload(item),
  object: (item: Item) => isOwn(item) || item.kind === 'NodeResourceTopology',
  record: isRecord,
};

/** The key that each of these accidents writes, and the objects that it can write it in. */
const KEYS = {
  'add a key': ['theirs', hasKeys],
  'fill a placeholder': ['placeholder', (item: Item) => hasKeys(item) && item.data?.placeholder === ''],
  'overwrite a key': ['token', (item: Item) => hasKeys(item) && !!item.data?.token],
} as const;

function chosen({ objects, topologies }: State, matches: (item: Item) => boolean, choice: number) {
  const candidates = sortBy([...objects, ...topologies].filter(matches), [nameOf]);
  return candidates[choice % candidates.length];
}

function subjectOf({ kind, metadata: { name, namespace } }: Item): string {
  return `${kind.toLowerCase()} ${name}${namespace ? ` -n ${namespace}` : ''}`;
}

async function awaitThat(what: string, holds: () => Promise<boolean>): Promise<void> {
  if (!(await within(PATIENCE_MS, holds))) throw new Error(`Timed out waiting until ${what}.`);
}

async function patch({ api }: Observer, item: Item, content: object): Promise<string> {
  await api.merge(item, content);
  return `kubectl patch ${subjectOf(item)} -p '${JSON.stringify(content)}'`;
}

async function deleteOne({ observer, state }: Scene, { target, choice }: Of<'delete'>): Caused {
  const item = chosen(state, TARGETS[target], choice);
  if (!item) return undefined;
  await observer.api.delete(item);
  const lost = (each: Item) =>
    each === item || (item.kind === 'Namespace' && each.metadata.namespace === item.metadata.name);
  observer.deleted = [
    ...observer.deleted,
    ...state.objects.filter((each) => each.kind === 'DaemonSet' && lost(each)),
  ];
  return `kubectl delete ${subjectOf(item)}`;
}

async function addNeighbour({ observer, state }: Scene, choice: number): Caused {
  const home = chosen(state, (item) => isOwn(item) && item.kind === 'Namespace', choice);
  if (!home) return undefined;
  const metadata = { name: `neighbour-${choice}`, namespace: home.metadata.name };
  await observer.api.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
  return `kubectl create configmap ${metadata.name} -n ${metadata.namespace}`;
}

/** Makes an object of tasd's the owner of some data, which the garbage collector would then delete with it. */
async function giveOwner({ observer, state }: Scene, { data, choice }: Of<'give data an owner'>): Caused {
  const isData = (item: Item) => isOwn(item) && /^(Secret|PersistentVolumeClaim)$/.test(item.kind);
  const extra = data === 'an extra' ? chosen(state, isData, choice) : undefined;
  const canOwn = (item: Item) =>
    isOwn(item) &&
    /^(ConfigMap|ServiceAccount|DaemonSet|Deployment|ClusterRole)$/.test(item.kind) &&
    (!extra || [undefined, extra.metadata.namespace].includes(item.metadata.namespace));
  const owner = chosen(state, canOwn, choice);
  if (!owner) return undefined;
  const { name, uid = '', namespace = 'default' } = owner.metadata;
  const ownerReferences = [{ apiVersion: owner.apiVersion, kind: owner.kind, name, uid }];
  const keys = { data: { theirs: THEIRS } };
  if (extra)
    return patch(observer, extra, { metadata: { ownerReferences }, ...(extra.kind === 'Secret' && keys) });
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const made = {
    apiVersion: 'v1',
    ...(data === 'their claim' ? { kind: 'PersistentVolumeClaim', spec } : { kind: 'Secret', ...keys }),
    metadata: { name: `generated-${choice}`, namespace, ownerReferences },
  };
  await observer.api.create(made);
  return `kubectl create -f - <<< '${JSON.stringify(made)}'`;
}

/** Deletes a node and its pods, which the control plane would do only after a minute. */
export async function removeNode(observer: Observer, name: string): Promise<void> {
  await observer.api.delete(nodeNamed(name));
  await awaitThat(`the pods of ${name} are gone`, async () => {
    const pods = (await observer.pods()).filter(({ spec }) => spec?.nodeName === name);
    await Promise.all(pods.map((pod) => observer.api.delete(pod)));
    return pods.length === 0;
  });
}

async function claimForHelm({ observer, state }: Scene, { components }: Of<'Helm claims'>): Caused {
  const items = state.objects.filter((item) => components.includes(madeFor(item) ?? '') && !isRecord(item));
  await Promise.all(
    items.map((item) => observer.api.merge(item, { metadata: HELM_MARKS }, { manager: 'helm' })),
  );
  return items.length > 0 ? `# Helm puts its marks on the objects of ${components.join(', ')}.` : undefined;
}

/** In a stalled update, a node that is down uses up the budget, so the healthy node keeps its old pod. */
async function installTheirUpdater({ observer, machines, state }: Scene, stalled: boolean): Caused {
  const hasApi = state.objects.some(({ kind }) => kind === 'CustomResourceDefinition');
  if (!hasApi || has(state.objects, THEIR_UPDATER)) return undefined;
  await machines.add('node-x', THEIR_NODES);
  if (stalled) {
    await machines.add('node-y', THEIR_NODES);
    await machines.setReady('node-y', false);
  }
  for (const item of THEIR_RELEASE) await observer.api.create(item, 'fieldManager=helm');
  const pods = async () =>
    (await observer.pods()).filter(({ metadata }) => metadata.namespace === THEIR_UPDATER);
  await awaitThat('their updater runs', async () => (await pods()).some(isReady));
  if (!stalled) return '# Helm installs an RTE of its own on the tainted node node-x.';
  const template = { metadata: { annotations: { [TEMPLATE_HASH]: 'new' } } };
  await observer.api.merge(THEIR_DAEMON_SET, { spec: { template } }, { manager: 'helm' });
  await awaitThat('their update stalls', async () =>
    (await pods()).some(({ metadata }) => metadata.annotations?.[TEMPLATE_HASH] === 'new'),
  );
  return '# Helm installs an RTE of its own on the tainted nodes node-x and node-y. node-y is down, and stalls an update.';
}

async function requireLabel({ observer: { api }, state }: Scene): Caused {
  if (has(state.objects, POLICY_SWITCH.name)) return undefined;
  await api.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: POLICY_SWITCH });
  const spec = { containers: [{ name: 'app', image: 'app' }] };
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { namespace: 'default', name: 'trial' }, spec };
  await awaitThat('the policy is in force', () =>
    api.create(pod, 'dryRun=All').then(
      () => false,
      (error: unknown) => String(error).includes(`needs the label ${REQUIRED_LABEL}`),
    ),
  );
  return `# A ValidatingAdmissionPolicy now refuses pods without the label ${REQUIRED_LABEL}.`;
}

/** Makes an accident happen. */
export async function cause(step: Accident, scene: Scene): Caused {
  const { observer, machines, state } = scene;
  switch (step.accident) {
    case 'delete':
      return deleteOne(scene, step);
    case 'add a key':
    case 'fill a placeholder':
    case 'overwrite a key': {
      const [key, matches] = KEYS[step.accident];
      const item = chosen(state, matches, step.choice);
      return item && patch(observer, item, { data: { [key]: THEIRS } });
    }
    case 'add a neighbour':
      return addNeighbour(scene, step.choice);
    case 'give data an owner':
      return giveOwner(scene, step);
    case 'relabel':
      if (!has(state.nodes, step.node)) return undefined;
      await observer.api.merge(nodeNamed(step.node), { metadata: { labels: { pool: step.pool } } });
      return `kubectl label node ${step.node} --overwrite pool${step.pool ? `=${step.pool}` : '-'}`;
    case 'join':
      if (has(state.nodes, step.node)) return undefined;
      await machines.add(step.node, { labels: step.pool ? { pool: step.pool } : {} });
      return `# The node ${step.node} joins${step.pool ? `, with the label pool=${step.pool}` : ''}.`;
    case 'leave':
      if (!has(state.nodes, step.node)) return undefined;
      await removeNode(observer, step.node);
      return `kubectl delete node ${step.node}`;
    case 'Helm claims':
      return claimForHelm(scene, step);
    case 'install their updater':
      return installTheirUpdater(scene, step.stalled);
    case 'require a label':
      return requireLabel(scene);
  }
}
