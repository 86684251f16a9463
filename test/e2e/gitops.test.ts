import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLUSTER_ROLE_BINDING, CONFIG_MAP, CRD } from '../../src/kube/kinds.js';
import { type KubeObject, withMetadata } from '../../src/kube/objects.js';
import type { Workload } from '../../src/kube/types.js';
import { render } from '../../src/library/operations.js';
import type { StatusReport } from '../../src/operations/status.js';
import { managerOf, renderedAs } from '../../src/stack/rendered.js';
import { flagOf } from '../../src/stack/updaters/recognise.js';
import { UNALIGNED } from '../cluster/kubelets.js';
import { findHelm, KUBERNETES_MINOR } from '../cluster/programs.js';
import { flushNamespaces } from '../cluster/reset.js';
import { ROOT, run, words } from '../cluster/run.js';
import { CRD_NAME, Harness, RTE, SCHEDULER } from './harness.js';
import { configMap } from './objects.js';

const h = new Harness({ workers: 2, keepApi: false });
const FLAGS = `-P kubernetes:v1.${KUBERNETES_MINOR} --updater-sync-period 1s`;

async function helm(args: string): Promise<string> {
  const { kubeconfig, directory } = h.cluster.plane;
  const { code, stdout, stderr } = await run(findHelm(), words(args), {
    env: { KUBECONFIG: kubeconfig, HOME: directory },
  });
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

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
  expect((await h.baseline.added()).filter((name) => !name.startsWith('NodeResourceTopology'))).toEqual([
    `CustomResourceDefinition ${CRD_NAME}`,
  ]);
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
  const { findings } = await h.json<StatusReport>(3, 'status --wait -T 1s -E 200ms');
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
