import { expect, test } from 'vitest';
import {
  claimantOf,
  markOwned,
  ownerOf,
  restoredFor,
  whoManages,
} from '../../../src/engine/state/ownership.js';
import { render } from '../../../src/index.js';
import { HISTORY_LABELS, isChunk } from '../../../src/install/revisions/chunks.js';
import { type KubeObject, withMetadata } from '../../../src/kube/objects.js';
import { isInherited } from '../../../src/stack/predecessor.js';
import { configMap, namespace, object, rbac, workload } from '../../e2e/objects.js';

type Marks = Partial<Record<'labels' | 'annotations', Record<string, string>>>;

/** One of tasd's objects, on which `manager` has set these marks. */
function marked(manager: string, marks: Marks, metadata: object = {}): KubeObject {
  const fields = Object.entries(marks).map(([place, values]): [string, object] => [
    `f:${place}`,
    Object.fromEntries(Object.keys(values).map((key) => [`f:${key}`, {}])),
  ]);
  const managedFields = [
    { manager: 'tasd' },
    { manager, fieldsV1: { 'f:metadata': Object.fromEntries(fields) } },
  ];
  return withMetadata(markOwned(configMap('home/map', {}, { ...metadata, managedFields }), 'rte'), marks);
}

const HELM = { annotations: { 'meta.helm.sh/release-name': 'numa' } };
const TRACKED = { annotations: { 'argocd.argoproj.io/tracking-id': 'numa:/ConfigMap:home/map' } };
const INSTANCE = { labels: { 'app.kubernetes.io/instance': 'numa' } };
const FLUX = { labels: { 'kustomize.toolkit.fluxcd.io/name': 'numa' } };

test.each<[string, Marks, string]>([
  ['helm', HELM, 'Helm'],
  ['kubectl-annotate', HELM, 'Helm'],
  ['argocd-controller', INSTANCE, 'Argo CD'],
  ['argocd-controller', TRACKED, 'Argo CD'],
  ['kustomize-controller', FLUX, 'Flux'],
  ['helm-controller', { ...HELM, labels: { 'helm.toolkit.fluxcd.io/name': 'numa' } }, 'Flux'],
])("what %s marked with %j is no longer tasd's", (manager, marks, tool) => {
  const live = marked(manager, marks);
  expect([ownerOf(live), whoManages(live)]).toMatchObject([undefined, { tool, name: 'numa', claims: true }]);
});

test.each<[string, Marks, object?]>([
  ['tasd', HELM],
  ['tasd', TRACKED],
  ['tasd', FLUX],
  ['kubectl-label', INSTANCE],
  ['policy', { labels: { 'app.kubernetes.io/managed-by': 'policy' } }],
  ['operator', {}, { ownerReferences: [{ kind: 'Tenant', name: 'a' }] }],
])("what %s marked with %j stays tasd's", (manager, marks, metadata) => {
  const live = marked(manager, marks, metadata);
  expect([ownerOf(live), claimantOf(live)]).toEqual(['rte', undefined]);
});

test.each<[string, object, string | undefined]>([
  ['with its marks', {}, 'rte'],
  ['without any field manager', { managedFields: [] }, 'rte'],
  ['with an owner that does not control it', { ownerReferences: [{ kind: 'Tenant', name: 'a' }] }, 'rte'],
  ['with a controller', { ownerReferences: [{ kind: 'Tenant', name: 'a', controller: true }] }, undefined],
  ['by Flux', { managedFields: [{ manager: 'kustomize-controller' }] }, undefined],
  ['under another name', { name: 'copy' }, undefined],
  ['in another namespace', { namespace: 'backup' }, undefined],
])('an object that was restored %s (%j) may be taken back by %s', (_name, metadata, component) => {
  const labels = { 'app.kubernetes.io/managed-by': 'kustomize' };
  const old = markOwned(configMap('home/map', {}, { labels, managedFields: [{ manager: 'velero' }] }), 'rte');
  const live = { ...old, metadata: { ...old.metadata, ...metadata } };
  expect([ownerOf(live), restoredFor(live)]).toEqual([undefined, component]);
});

test.each([
  ['tasd-revision-12-rte-0', true],
  ['tasd-revision-12-rte-0-old', false],
  ['tasd-revision-12-rte-0-1', false],
  ['copy-of-tasd-revision-12-rte-0', false],
])("a Secret %s with the history's labels is a chunk: %s", (name, expected) => {
  const labels = { ...HISTORY_LABELS, 'tasd/part': 'rte' };
  expect(isChunk(object('v1', 'Secret', `kube-system/${name}`, {}, { labels }))).toBe(expected);
});

const by = (manager: string, live: KubeObject) => ({
  ...live,
  metadata: { ...live.metadata, managedFields: [{ manager }] },
});
const binding = (home: string) =>
  by(
    'kubectl-client-side-apply',
    rbac('ClusterRoleBinding', 'rte', {
      roleRef: { kind: 'ClusterRole', name: 'rte' },
      subjects: [{ kind: 'ServiceAccount', name: 'rte', namespace: home }],
    }),
  );
const ROLE = by('kubectl', rbac('ClusterRole', 'rte'));
const LABELS = {
  labels: { 'app.kubernetes.io/managed-by': 'tasd', 'app.kubernetes.io/component': 'scheduler' },
};
const CONFIG = by('kubectl-create', configMap('tas-scheduler/scheduler-config'));
const NFD_ACCOUNT = object('v1', 'ServiceAccount', 'node-feature-discovery/nfd-topology-updater');
const NFD_HOME = by('deployer', namespace('node-feature-discovery'));

test.each<[string, boolean, KubeObject, KubeObject[]]>([
  ["a binding of the predecessor's account", true, binding('tas-topology-updater'), []],
  ['a binding of another account', false, binding('other'), []],
  ["the first one's role", true, ROLE, [binding('tas-topology-updater')]],
  ["the second one's role", false, ROLE, [binding('other')]],
  [
    'a config beside its workload',
    true,
    CONFIG,
    [workload('Deployment', 'tas-scheduler/topology-aware-scheduler')],
  ],
  ['a config by itself', false, CONFIG, []],
  ['a copy under another name', false, configMap('tas-scheduler/scheduler-config-old', {}, LABELS), []],
  ['a copy in another namespace', false, configMap('backup/scheduler-config', {}, LABELS), []],
  ['an account that outlived its namesakes', true, NFD_ACCOUNT, [NFD_HOME]],
  [
    "NFD's own account",
    false,
    NFD_ACCOUNT,
    [NFD_HOME, by('kubectl', rbac('ClusterRole', 'nfd-topology-updater'))],
  ],
])('%s is part of an earlier install: %s', (_name, expected, live, others) => {
  expect(isInherited(live, others)).toBe(expected);
});

test.each([
  { cluster: { platform: 'openshift:v4.16' }, openshift: { criHooks: true }, scheduler: { replicas: 2 } },
  { cluster: { platform: 'openshift:v4.18' }, openshift: { scc: 'v2', selinuxPolicy: true } },
  { cluster: { platform: 'openshift:v4.16' }, updater: { type: 'NFD' }, nfd: { config: 'a: b' } },
  {
    cluster: { distribution: 'gke' },
    kubelet: { topologyManagerPolicy: 'restricted', topologyManagerScope: 'pod' },
    rte: { namespace: 'x', config: 'a: b' },
    pools: { a: { nodeSelector: { a: 'b' } } },
  },
] as const)('all of a render with %j is recognised', async (settings) => {
  const objects = await render({ config: { metrics: { enabled: true }, ...settings } });
  expect(objects.length).toBeGreaterThan(10);
  // A namespace that the user named may be someone else's.
  expect(objects.filter((live) => !isInherited(live, objects)).map(({ metadata }) => metadata.name)).toEqual(
    'pools' in settings ? ['x'] : [],
  );
});
