import { pick } from 'es-toolkit';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { KEEP_MARKS } from '../../../src/base/keep-marks.js';
import { toYaml } from '../../../src/base/yaml.js';
import type { StatusReport } from '../../../src/check/status.js';
import { render } from '../../../src/index.js';
import { CLUSTER_ROLE_BINDING, CONFIG_MAP, CRD, is, NAMESPACE } from '../../../src/kube/kinds.js';
import { type KubeObject, type Ref, refOf, withMetadata } from '../../../src/kube/objects.js';
import type { Workload } from '../../../src/kube/types.js';
import { draftObjects } from '../../../src/stack/build.js';
import { COMPONENTS } from '../../../src/stack/components/registry.js';
import { configFrom } from '../../../src/stack/config/load.js';
import { splitConfig } from '../../../src/stack/config/spec.js';
import { managerOf, renderedAs } from '../../../src/stack/rendered.js';
import { flagOf } from '../../../src/stack/updaters/recognise.js';
import { UNALIGNED } from '../../cluster/kubelets.js';
import { KUBERNETES_MINOR } from '../../cluster/programs.js';
import { flushNamespaces } from '../../cluster/reset.js';
import { ROOT } from '../../cluster/run.js';
import { CRD_NAME, EXPIRY, Harness, NFD, RTE, RTE_NAMESPACE, SCHEDULER } from '../harness.js';
import { configMap, definition, namespace, object } from '../objects.js';

const h = new Harness({ workers: 2, keepApi: false });
const FLAGS = `-P kubernetes:v1.${KUBERNETES_MINOR} --updater-sync-period 1s`;

const helm = (args: string, major: 3 | 4 = 4) => h.helm(args, major);

test("Helm lints, installs, upgrades and uninstalls the chart, a user's text stays text, and the checks know who manages it", async () => {
  const chart = join(h.cluster.plane.directory, 'chart');
  const data = { braces: '{{ .Values.x }} {{{ <no value>', kept: 'lines\n---\n\n\n' };
  const extras = h.file(configMap('default/braces', data), configMap('default/dropped', { last: 'line \n' }));
  await h.ok(`render ${FLAGS} --extra ${extras} --helm-chart ${chart}`);
  await helm(`lint ${chart}`);
  await helm(`install numa ${chart} --wait`);
  expect([
    (await h.get({ ...CONFIG_MAP, namespace: 'default', name: 'braces' })).data,
    (await h.get({ ...CONFIG_MAP, namespace: 'default', name: 'dropped' })).data,
  ]).toEqual([data, { last: 'line \n' }]);

  const managedBy = 'the Helm release "numa"';
  const { components } = await h.json<StatusReport>(0, 'status --wait -E 200ms');
  expect(components.slice(1)).toMatchObject([
    { name: 'rte', managedBy },
    { name: 'scheduler', managedBy },
  ]);
  for (const command of [
    'validate',
    'verify',
    `explain ${ROOT}docs/examples/pods/database.yaml`,
    'maintain worker-0 --always --exec true',
  ])
    expect(await h.json(0, command), command).toMatchObject({ managedBy, errors: [] });
  await h.exits(1, 'deploy --adopt');

  await h.delete(SCHEDULER);
  expect((await h.json<StatusReport>(3, 'status')).findings).toMatchObject([
    { reason: 'Missing', hint: `Have ${managedBy} apply it again.` },
  ]);
  expect((await h.exits(3, 'status -o prometheus')).stdout).toContain(
    '{component="scheduler",managed_by="Helm"} 1',
  );
  expect(await h.json(0, 'validate')).toMatchObject({ managedBy, errors: [] });

  await h.ok(`render ${FLAGS} --updater-verbose 3 --helm-chart ${chart}`);
  await helm(`upgrade numa ${chart} --wait`);
  expect([flagOf(await h.get<Workload>(RTE), 'v'), await h.names(CONFIG_MAP, 'default')]).toEqual([
    '3',
    ['kube-root-ca.crt'],
  ]);
  await helm('uninstall numa');
  await flushNamespaces(h.api);
  const left = async () =>
    (await h.baseline.added()).filter((name) => !name.startsWith('NodeResourceTopology'));
  await expect
    .poll(left)
    .toEqual([
      `CustomResourceDefinition ${CRD_NAME}`,
      `Namespace ${SCHEDULER.namespace}`,
      `Namespace ${RTE.namespace}`,
    ]);
});

describe.each([3, 4] as const)('Helm %i', (major) => {
  const ENFORCE = 'pod-security.kubernetes.io/enforce';
  const NRT_CRD = { ...CRD, name: CRD_NAME };
  const folder = (name: string) => join(h.cluster.plane.directory, `${name}-${major}`);
  const namespaceNamed = (name: string) => h.get({ ...NAMESPACE, name });
  /** What tells whether objects were deleted, or made anew. */
  const lives = (refs: readonly Ref[]) =>
    Promise.all(
      refs.map(async (ref) => pick((await h.get(ref)).metadata, ['name', 'uid', 'deletionTimestamp'])),
    );

  test("leaves someone else's CRD and namespace as they are", async () => {
    const chart = folder('guest');
    await h.plant(
      definition('topology.node.k8s.io', 'NodeResourceTopology', 'noderesourcetopologies', {
        version: 'v1alpha2',
      }),
      namespace('shared-apps', { [ENFORCE]: 'baseline' }),
    );
    await h.kubectl(`wait --for condition=Established crd/${CRD_NAME}`);
    const theirs = () => Promise.all([h.get(NRT_CRD), namespaceNamed('shared-apps')]);
    const before = await theirs();
    await h.ok(
      `render scheduler ${FLAGS} -f ${h.config({ scheduler: { namespace: 'shared-apps' } })} --helm-chart ${chart}`,
    );
    await helm(`install numa ${chart}`, major);
    expect(await h.has({ ...SCHEDULER, namespace: 'shared-apps' })).toBe(true);
    await helm(`upgrade numa ${chart}`, major);
    await helm('uninstall numa', major);
    expect(await theirs()).toEqual(before);
  });

  test('creates the CRD and the namespaces, and no later command deletes them', async () => {
    const chart = folder('fresh');
    const flags = `${FLAGS} -f ${h.config({ scheduler: { namespace: 'numa' } })} --helm-chart ${chart}`;
    await h.ok(`render rte scheduler ${flags}`);
    await helm(`install numa ${chart}`, major);
    const refs = [NRT_CRD, ...['numa', RTE_NAMESPACE].map((name) => ({ ...NAMESPACE, name }))];
    const before = await lives(refs);
    await h.ok(`render nfd scheduler ${flags}`);
    await helm(`upgrade numa ${chart}`, major);
    expect([await h.has(RTE), await h.has(NFD)]).toEqual([false, true]);
    await helm('rollback numa 1', major);
    await helm('uninstall numa', major);
    await helm(`install again ${chart}`, major);
    await helm('uninstall again', major);
    expect(await lives(refs)).toEqual(before);
  });

  test('loses nothing in an upgrade from a chart that marked nothing to be kept', async () => {
    const [old, chart] = [folder('old'), folder('new')];
    const storage = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const claim = object('v1', 'PersistentVolumeClaim', 'default/data', { spec: storage });
    // Earlier releases wrote a deploy's objects as they are, with the CRD in crds/.
    const { spec } = splitConfig(configFrom({ nfd: { namespace: 'numa' } }));
    const released = COMPONENTS.filter(({ name }) => name !== 'routing');
    for (const [index, each] of [...draftObjects(spec, released), claim].entries()) {
      const path = join(old, is(each, CRD) ? 'crds' : 'templates');
      mkdirSync(path, { recursive: true });
      writeFileSync(join(path, `${index}.yaml`), toYaml(each));
    }
    writeFileSync(join(old, 'Chart.yaml'), toYaml({ apiVersion: 'v2', name: 'old', version: '0.1.0' }));
    await helm(`install numa ${old}`, major);
    const names = [RTE_NAMESPACE, 'numa', 'tas-scheduler'];
    const refs = [NRT_CRD, refOf(claim), ...names.map((name) => ({ ...NAMESPACE, name }))];
    const before = await lives(refs);

    await h.ok(`render nfd ${FLAGS} -f ${h.config({ nfd: { namespace: 'numa' } })} --helm-chart ${chart}`);
    await helm(`upgrade numa ${chart}`, major);
    await helm(`upgrade numa ${chart}`, major);
    expect([await h.has(RTE), await h.has(SCHEDULER)]).toEqual([false, false]);
    await helm('uninstall numa', major);
    expect(await lives(refs)).toEqual(before);
    const namespaces = await Promise.all(names.map(namespaceNamed));
    expect(namespaces.map(({ metadata }) => metadata.labels?.[ENFORCE])).toEqual([
      'privileged',
      'privileged',
      'restricted',
    ]);
  });
});

test('deploy --adopt sheds the marks that keep a rendered object', async () => {
  await h.kubectl('apply -f -', (await h.ok(`render rte ${FLAGS}`)).stdout);
  const marks = async () => {
    const objects = [
      await h.get({ ...CRD, name: CRD_NAME }),
      await h.get({ ...NAMESPACE, name: RTE_NAMESPACE }),
    ];
    return objects.flatMap(({ metadata }) =>
      Object.keys(metadata.annotations ?? {}).filter((key) => key in KEEP_MARKS),
    );
  };
  expect(await marks()).toHaveLength(6);
  await h.ok('deploy rte --adopt');
  expect(await marks()).toEqual([]);
});

test('status finds what is missing from a render that kubectl applied, and validate checks its own nodes', async () => {
  await h.label('worker-0', { pool: 'a' });
  h.nodes.kubelets.configs.set('worker-1', UNALIGNED);
  await h.kubectl(
    'apply -f -',
    (await h.ok(`render rte ${FLAGS} -f ${h.config({ pools: { a: { nodeSelector: { pool: 'a' } } } })}`))
      .stdout,
  );
  expect((await h.ok('status --wait -E 200ms')).stderr).toContain('managed by kubectl');
  expect(await h.json(0, 'validate')).toMatchObject({ checked: 1, managedBy: 'kubectl' });
  await h.delete({ ...CLUSTER_ROLE_BINDING, name: 'rte' });
  const { findings } = await h.json<StatusReport>(3, `status --wait -T ${EXPIRY}`);
  expect(findings[0]).toMatchObject({ reason: 'Missing', hint: 'Have kubectl apply it again.' });
  await h.delete({ ...CRD, name: CRD_NAME });
  await expect
    .poll(async () => (await h.json<StatusReport>(3, 'status')).findings[0]?.hint)
    .toContain('tasd render api');
});

test.each([
  ['argocd-controller', {}, 'Argo CD'],
  ['kustomize-controller', { 'kustomize.toolkit.fluxcd.io/name': 'numa' }, 'the Flux Kustomization "numa"'],
  [
    'helm-controller',
    { 'helm.toolkit.fluxcd.io/name': 'numa', 'app.kubernetes.io/managed-by': 'Helm' },
    'the Flux HelmRelease "numa"',
  ],
])('what %s applied is known as its own', async (manager, labels, name) => {
  const daemonSet = withMetadata((await render({ components: ['rte'] })).at(-1) as KubeObject, { labels });
  daemonSet.metadata.managedFields = [{ manager }];
  expect([renderedAs(daemonSet)?.name, managerOf(daemonSet)]).toEqual(['rte', name]);
});
