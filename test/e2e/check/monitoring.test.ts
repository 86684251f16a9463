import { KubeConfig } from '@kubernetes/client-node';
import { omit, range } from 'es-toolkit';
import yaml from 'js-yaml';
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { valueAt } from '../../../src/base/data.js';
import { setup, status, topology } from '../../../src/index.js';
import { CLUSTER_ROLE, isWorkload } from '../../../src/kube/kinds.js';
import type { KubeObject } from '../../../src/kube/objects.js';
import type { Role } from '../../../src/kube/types.js';
import { eventually } from '../../cluster/processes.js';
import { ROOT, run, tasdInTerminal, words } from '../../cluster/run.js';
import { Harness, RTE } from '../harness.js';
import { configMap, guaranteed, namespace, podSpec, workload } from '../objects.js';

const h = new Harness({ workers: 2 });
const example = (name: string) => readFileSync(join(ROOT, 'docs/examples', name), 'utf8');
const objectsIn = (name: string) => yaml.loadAll(example(name)) as KubeObject[];

async function promtool(args: string, input?: string): Promise<void> {
  const { code, stdout, stderr } = await run('promtool', words(args), { input });
  expect(code, stdout + stderr).toBe(0);
}

test('the example serves with its own rights, reports an outage as a failed check, and recovers', async () => {
  await h.ok('deploy --wait');
  await h.asAccount('tasd-monitoring/tasd-status', example('monitoring/status.yaml'));
  const [own] = (await h.json<{ items: Role[] }>(0, 'rbac status --skip-kubelets')).items;
  expect((await h.get({ ...CLUSTER_ROLE, name: 'tasd-status' })).rules).toEqual(own?.rules);
  const args =
    objectsIn('monitoring/status.yaml').find(isWorkload)?.spec.template.spec.containers[0]?.args ?? [];
  const relay = await h.relay();
  const serving = h.tasd(
    [
      ...args,
      '--serve=127.0.0.1:0',
      '-E',
      '100ms',
      '-T',
      '2s',
      '--as',
      'system:serviceaccount:tasd-monitoring:tasd-status',
    ],
    relay.via,
  );
  onTestFinished(() => void serving.child.kill('SIGKILL'));
  const url = await eventually(() => /Serving (\S+)\./.exec(serving.stderr())?.[1]);
  const scrape = (words: string) =>
    eventually(async () => {
      const text = await (await fetch(url)).text();
      return text.includes(words) && text;
    });

  await promtool('check metrics', await scrape('\ntasd_healthy 1'));
  relay.handle = (exchange) => exchange.reset();
  expect(await scrape('\ntasd_check_success 0')).not.toMatch(/^tasd_healthy/m);
  relay.handle = (exchange) => exchange.forward();
  await h.nodes.setReady('worker-0', false);
  await promtool('check metrics', await scrape('tasd_findings{severity="error",reason="StaleTopology"} 1'));
  serving.child.kill('SIGTERM');
  expect((await serving).code).toBe(143);
  expect((await h.exits(3, 'status -o prometheus')).stdout).toMatch(/^(?![^]*worker-0)[^]*^tasd_healthy 0$/m);
});

test('the example lets Prometheus discover its target, and read nothing else', async () => {
  const rights = objectsIn('monitoring/prometheus.yaml').filter(({ apiVersion }) =>
    apiVersion.startsWith('rbac'),
  );
  await h.plant(namespace('tasd-monitoring'), ...rights);
  const may = (verb: string, resource: string) =>
    h
      .kubectl(
        `auth can-i ${verb} ${resource} -n tasd-monitoring --as system:serviceaccount:monitoring:prometheus-k8s`,
      )
      .then(
        () => true,
        () => false,
      );
  await eventually(() => may('watch', 'endpointslices'));
  const asked = ['services', 'endpoints', 'pods', 'secrets'].map((resource) => may('list', resource));
  expect(await Promise.all(asked)).toEqual([true, true, true, false]);
});

test('the alerts fire when the stack is broken or unchecked, and not otherwise', async () => {
  const { spec } = objectsIn('monitoring/prometheus.yaml').at(-1) as KubeObject;
  const rules = h.file(spec);
  const [broken, unchecked] = valueAt(spec, ['groups', 0, 'rules']) as {
    alert: string;
    labels: object;
    annotations: object;
  }[];
  const scenario = (series: Record<string, string>, firing?: typeof broken) => ({
    interval: '1m',
    input_series: Object.entries(series).map(([name, values]) => ({ series: `tasd_${name}`, values })),
    alert_rule_test: [broken, unchecked].map((rule) => ({
      eval_time: '30m',
      alertname: rule?.alert,
      exp_alerts: rule === firing ? [{ exp_labels: rule?.labels, exp_annotations: rule?.annotations }] : [],
    })),
  });
  const fine = { healthy: '1+0x30', check_success: '1+0x30', check_timestamp_seconds: '0+60x30' };
  const tests = [
    scenario(fine),
    scenario({ ...fine, healthy: '0+0x30' }, broken),
    scenario({ ...omit(fine, ['healthy']), check_success: '0+0x30' }, unchecked),
    scenario({ ...fine, check_timestamp_seconds: '0+0x30' }, unchecked),
    scenario({}, unchecked),
  ];
  await promtool(`check rules ${rules}`);
  await promtool(`test rules ${h.file({ rule_files: [rules], tests })}`);
});

test('the library takes credentials that are only in memory', async () => {
  const { server, ca, tokens } = h.cluster.plane;
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromClusterAndUser(
    { name: 'c', server, caData: btoa(ca.cert), skipTLSVerify: false },
    { name: 'u', token: tokens.admin },
  );
  const options = {
    kubeConfig,
    env: { KUBECONFIG: '/missing' },
    config: { wait: { enabled: true } },
  } as const;
  expect(await setup({ ...options, components: ['rte'] })).toMatchObject({
    validation: { success: true },
    deploy: { ok: true },
  });
  expect((await topology(options)).nodes).toHaveLength(2);
});

test('a terminal counts unchanged objects, groups like errors, and lists a removal', async () => {
  const screen = async (args: string) =>
    (await tasdInTerminal(args, { env: { KUBECONFIG: h.cluster.plane.kubeconfig } })).stdout;
  await h.ok('deploy --wait');
  expect(await screen('deploy --updater-verbose 2')).toMatch(
    /^(?![^]*\nunchanged)[^]*configured DaemonSet[^]*1 configured, \d+ unchanged/,
  );
  expect((await screen('remove --dry-run=server')).split('\n').length).toBeLessThan(45);
  const taken = range(6).map((n) => configMap(`default/taken-${n}`));
  await h.plant(...taken);
  const refused = await screen(`deploy --extra ${h.file(...taken)}`);
  expect([refused.match(/error:|fix:/g), refused.includes('and 3 more like these')]).toEqual([
    ['error:', 'fix:'],
    true,
  ]);
  expect(yaml.load((await h.ok('history -o yaml')).stdout)).toEqual(await h.json(0, 'history'));
  await h.plant(workload('Deployment', 'default/db', podSpec(guaranteed('2')), { replicas: 0 }));
  await h.ok('explain deploy db');
});

test("the library's status waits until the stack is healthy, if its config says so", async () => {
  const env = { KUBECONFIG: h.cluster.plane.kubeconfig };
  const deploy = 'deploy rte --updater-sync-period 1s';
  await h.ok(deploy);
  await h.delete(RTE);
  let deploying: Promise<unknown> | undefined;
  const report = await status({
    env,
    config: { wait: { enabled: true, interval: '200ms', timeout: '1m' } },
    // The DaemonSet comes back only once a check has found it missing.
    onEvent: (event) => {
      if (event.type === 'progress' && event.status?.startsWith('not healthy')) deploying ??= h.ok(deploy);
    },
  });
  await deploying;
  expect([report.ok, deploying !== undefined]).toEqual([true, true]);
});

test('status connects anew for each check of a wait, and so follows a kubeconfig that is replaced', async () => {
  const { plane } = h.cluster;
  await h.ok('deploy rte --wait');
  const kubeconfig = plane.kubeconfigFor({ user: { token: 'expired' } });
  const seen: string[] = [];
  const report = await status({
    env: { KUBECONFIG: kubeconfig },
    config: { wait: { enabled: true, interval: '200ms', timeout: '1m' } },
    onEvent: (event) => {
      if (event.type !== 'progress' || !event.status?.startsWith('not healthy')) return;
      seen.push(event.status);
      copyFileSync(plane.kubeconfig, kubeconfig);
    },
  });
  expect(seen[0]).toBe('not healthy (Unauthorized)');
  expect(report.ok).toBe(true);
});
