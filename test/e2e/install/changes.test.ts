import { mkdirSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { CLUSTER_ROLE, CONFIG_MAP, NAMESPACE } from '../../../src/kube/kinds.js';
import { refOf } from '../../../src/kube/objects.js';
import type { Workload } from '../../../src/kube/types.js';
import { eventually } from '../../cluster/processes.js';
import { flushNamespaces } from '../../cluster/reset.js';
import { actions, API_OBJECTS, changes, Harness, NFD, RTE, RTE_NAMESPACE, SCHEDULER } from '../harness.js';
import {
  configMap,
  definition,
  namespace,
  object,
  podSpec,
  rbac,
  recordedFailure,
  workload,
} from '../objects.js';

const h = new Harness();
const inRte = (name: string) => refOf({ ...CONFIG_MAP, namespace: RTE_NAMESPACE, name });
const BAD_IMAGE = { env: { TAS_RESOURCE_EXPORTER_IMAGE: 'example.test/rte:bad' } };
const AUTOSCALER = object('autoscaling/v2', 'HorizontalPodAutoscaler', 'tas-scheduler/scaler', {
  spec: {
    scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: SCHEDULER.name },
    maxReplicas: 9,
  },
});

function failBadImages(): void {
  h.nodes.fate = ({ spec }) =>
    spec?.containers[0]?.image?.endsWith(':bad') ? recordedFailure('image-pull-not-found') : 'run';
}

describe('diff and --dry-run', () => {
  test('work on an empty cluster, write nothing, and foretell the real runs', async () => {
    const relay = await h.relay();
    const diff = await h.exits(3, 'diff', relay.via);
    expect(diff.stdout).toContain(`+++ planned/DaemonSet.apps/${RTE_NAMESPACE}/${RTE.name}\n@@ -0,0 +1,`);
    const planned = await h.json(0, 'deploy --dry-run', relay.via);
    expect(actions(await h.json(0, 'deploy --wait'))).toEqual(actions(planned));
    expect(await h.ok('diff', relay.via)).toMatchObject({ stdout: '' });
    const removal = await h.json(0, 'remove rte scheduler --dry-run', relay.via);
    expect(relay.log.filter(({ writes }) => writes)).toEqual([]);
    expect(changes(await h.json(0, 'remove rte scheduler'))).toEqual(changes(removal));
  });

  test('show the change without server noise, in colour on request, with Secrets masked', async () => {
    const secret = (password: string) =>
      h.file(object('v1', 'Secret', 'login', { stringData: { user: 'someone', password } }));
    expect((await h.exits(3, `diff rte --extra ${secret('first-secret')}`)).stdout).toContain(
      "+  password: '***'",
    );
    await h.ok(`deploy rte --wait --extra ${secret('first-secret')}`);
    const command = `diff rte --updater-verbose 5 --extra ${secret('second-secret')}`;
    const { stdout } = await h.exits(3, command);
    expect(
      stdout
        .match(/^[-+] .*/gm)
        ?.filter((line) => !line.includes('tasd/revision'))
        .map((line) => line.replace(/ +/, ' ')),
    ).toEqual(["- password: '*** (before)'", "+ password: '*** (after)'", "- - '-v=1'", "+ - '-v=5'"]);
    const everything =
      stdout + JSON.stringify(await h.json(3, command)) + (await h.ok('remove rte --dry-run -v 9')).stdout;
    for (const value of ['first-secret', 'second-secret'])
      expect(everything).not.toMatch(new RegExp(`${value}|${btoa(value).slice(0, 12)}`));
    expect(everything).not.toMatch(/resourceVersion|managedFields|creationTimestamp: '/);
    expect((await h.exits(3, command, { env: { FORCE_COLOR: '1' } })).stdout).toContain('\u001b[32m+');
    expect((await h.exits(3, command, { env: { FORCE_COLOR: '1', NO_COLOR: '1' } })).stdout).not.toContain(
      '\u001b',
    );
    expect((await h.exits(3, `${command} --no-color`, { env: { FORCE_COLOR: '1' } })).stdout).toBe(stdout);
  });
});

describe('extras', () => {
  test('of any kind join the run from a folder, are waited for, and go with their component', async () => {
    const folder = `${h.cluster.plane.directory}/extras`;
    mkdirSync(`${folder}/nested`, { recursive: true });
    const crd = definition('monitoring.tasd.test', 'ServiceMonitor', 'servicemonitors', {
      scope: 'Namespaced',
    });
    writeFileSync(
      `${folder}/a.yaml`,
      [object('monitoring.tasd.test/v1', 'ServiceMonitor', 'rte'), crd]
        .map((each) => JSON.stringify(each))
        .join('\n---\n'),
    );
    writeFileSync(
      `${folder}/nested/b.json`,
      JSON.stringify({
        kind: 'List',
        items: [
          workload('Deployment', 'helper'),
          object('scheduling.k8s.io/v1', 'PriorityClass', 'ignored/high', { value: 9 }),
        ],
      }),
    );
    await h.ok(`deploy rte --dry-run --extra ${folder}`);
    const { objects } = await h.json(0, `deploy rte --wait --extra ${folder}`);
    expect(objects).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ kind: 'ServiceMonitor', namespace: RTE_NAMESPACE, component: 'rte' }),
        expect.objectContaining({ kind: 'PriorityClass', namespace: '' }),
      ]),
    );
    expect(
      (await h.get<Workload>({ ...SCHEDULER, namespace: RTE_NAMESPACE, name: 'helper' })).status
        ?.availableReplicas,
    ).toBe(1);
    await h.ok(`diff rte --extra ${folder}`);
    expect((await h.ok('status')).stdout).toMatch(/^rte +v0\S+ +ready 3\/3$/m);
    await h.ok('remove rte');
    await h.expectOnly(API_OBJECTS);
  });

  test('are pruned after the rest has applied, and only by a deploy of their own component', async () => {
    await h.ok(
      `deploy --extra ${h.file(configMap(`${RTE_NAMESPACE}/near`), configMap('default/named', {}, { annotations: { 'tasd/component': 'rte' } }), configMap('default/last'))}`,
    );
    expect(changes(await h.json(0, 'deploy scheduler'))).toEqual(['deleted ConfigMap last']);
    const relay = await h.relay();
    expect(changes(await h.json(0, 'deploy rte --updater-verbose 2', relay.via))).toEqual([
      `configured DaemonSet ${RTE.name}`,
      'deleted ConfigMap named',
      'deleted ConfigMap near',
    ]);
    const writes = relay.writes.filter(({ path }) => !/tasd-(history|revision)/.test(path));
    expect(writes.map(({ method, path }) => (path.includes('/tasd-rte') ? 'inventory' : method))).toEqual([
      'inventory',
      'PATCH',
      'DELETE',
      'DELETE',
      'inventory',
    ]);
  });

  test('stay with their component when another is deployed, with or without them', async () => {
    const extra = `--extra ${h.file(configMap('tas-scheduler/near'))}`;
    await h.ok(`deploy ${extra}`);
    await h.ok(`deploy api --extra ${h.file(configMap('of-api'))}`);
    expect(changes(await h.json(0, `deploy rte ${extra}`))).toEqual([]);
    expect(changes(await h.json(0, `deploy ${extra}`))).toEqual(['deleted ConfigMap of-api']);
  });

  test('a failed prune stops no other, and is retried by the next run', async () => {
    await h.ok(
      `deploy rte --extra ${h.file(configMap('loose'), namespace('spare'), object('v1', 'Secret', 'stuck'))}`,
    );
    const lift = await h.forbid('DELETE', ['secrets'], () =>
      h.kubectl(`delete secret stuck -n ${RTE_NAMESPACE} --dry-run=server`),
    );
    expect(changes(await h.json(1, 'deploy rte'))).toEqual([
      'deleted ConfigMap loose',
      'deleted Namespace spare',
      'failed Secret stuck',
    ]);
    await lift();
    await flushNamespaces(h.api);
    expect(changes(await h.json(0, 'deploy rte'))).toEqual(['deleted Secret stuck']);
  });

  test('after a failed prune the rollout is still awaited, and a namespace outlives its failure', async () => {
    await h.ok(`deploy rte --wait --extra ${h.file(namespace('spare'), object('v1', 'Secret', 'stuck'))}`);
    const lift = await h.forbid('DELETE', ['secrets'], () =>
      h.kubectl(`delete secret stuck -n ${RTE_NAMESPACE} --dry-run=server`),
    );
    failBadImages();
    const report = await h.json(1, 'deploy rte --wait', BAD_IMAGE);
    await lift();
    expect(changes(report)).toEqual([
      `failed DaemonSet ${RTE.name}`,
      'failed Secret stuck',
      'skipped Namespace spare',
    ]);
  });

  test('an unknown kind or field is refused before any write', async () => {
    const relay = await h.relay();
    expect(
      (
        await h.exits(
          1,
          `deploy rte --extra ${h.file(object('policy/v1', 'PodDisruptionBudgt', 'a'))}`,
          relay.via,
        )
      ).stderr,
    ).toContain('Did you mean "PodDisruptionBudget"?');
    expect(
      (
        await h.exits(
          1,
          `deploy rte --extra ${h.file(object('v1', 'ConfigMap', 'a', { dta: {} }))}`,
          relay.via,
        )
      ).stderr,
    ).toContain('.dta: field not declared');
    expect(relay.writes).toEqual([]);
  });

  test('an autoscaler keeps the replicas it sets, and adding one does not reset them', async () => {
    const replicas = async () => (await h.get<Workload>(SCHEDULER)).spec.replicas;
    await h.ok('deploy scheduler -R 3');
    await h.ok(`deploy scheduler --extra ${h.file(AUTOSCALER)}`);
    expect(await replicas()).toBe(3);
    await h.kubectl(`scale deployment/${SCHEDULER.name} -n tas-scheduler --replicas 5`);
    await h.ok(`diff scheduler --extra ${h.file(AUTOSCALER)}`);
    await h.plant({ ...AUTOSCALER, metadata: { ...AUTOSCALER.metadata, name: 'theirs' } });
    await h.ok('deploy scheduler -R 2');
    expect(await replicas()).toBe(5);
  });

  test("the scheduler elects a leader under anyone's autoscaler, and gets its replicas back from a pruned one", async () => {
    const scale = () => h.kubectl(`scale deployment/${SCHEDULER.name} -n tas-scheduler --replicas 3`);
    await h.ok(`deploy --extra ${h.file(AUTOSCALER)}`);
    await scale();
    await h.ok('deploy --wait');
    expect((await h.get<Workload>(SCHEDULER)).spec.replicas).toBe(1);
    await h.ok('diff');

    await h.plant(AUTOSCALER);
    await scale();
    expect((await h.exits(3, 'status')).stdout).toContain('3 replicas that elect no leader');
    await h.ok('deploy --wait');
    expect((await h.get<Workload>(SCHEDULER)).spec.replicas).toBe(3);
    await h.ok('status');
  });

  test("a Secret's stringData is pruned and guarded like its data", async () => {
    const ref = refOf({ apiVersion: 'v1', kind: 'Secret', namespace: 'default', name: 'login' });
    const deploy = (stringData: object) =>
      `deploy api --extra ${h.file(object('v1', 'Secret', 'login', { stringData }))}`;
    await h.ok(deploy({ user: 'a', old: 'b' }));
    await h.ok(deploy({ user: 'a' }));
    expect((await h.get(ref)).data).toEqual({ user: 'YQ==' });
    await h.edit(ref, { stringData: { user: 'theirs' } });
    expect((await h.json(1, deploy({ user: 'a' }))).errors).toMatchObject([{ reason: 'FieldConflict' }]);
    await h.ok('deploy api');
  });

  test.each(['--dry-run', '--wait'])(
    'a namespace that nobody makes is refused by %s before any write',
    async (flag) => {
      const flags = `--extra ${h.file(configMap('nowhere/a'))} -R 2 --sched-leader-elect-resource elsewhere/lease`;
      const { errors } = await h.json(1, `deploy ${flags} ${flag}`);
      expect(errors.map(({ reason }) => reason)).toEqual(Array(3).fill('NoSuchNamespace'));
      expect(await h.has({ ...NAMESPACE, name: RTE_NAMESPACE })).toBe(false);
    },
  );

  test('server warnings are shown once each', async () => {
    const deprecated = (name: string) =>
      workload(
        'Deployment',
        `default/${name}`,
        podSpec({}, { nodeSelector: { 'beta.kubernetes.io/os': 'linux' } }),
      );
    const { stderr } = await h.ok(`deploy api --extra ${h.file(deprecated('a'), deprecated('b'))}`);
    expect(stderr.match(/deprecated since v1.14/g)).toHaveLength(1);
    await h.ok('deploy api');
  });
});

describe('other writers', () => {
  test('a field changed by hand is reported with its manager, and --force-conflicts takes it back', async () => {
    await h.ok('deploy rte');
    await h.kubectl(`set image daemonset/${RTE.name} -n ${RTE_NAMESPACE} ${RTE.name}=theirs`);
    await h.edit(RTE, { metadata: { labels: { team: 'theirs' } } });
    const { errors } = await h.json(1, 'deploy rte');
    expect(errors[0]?.message).toContain(
      '.containers[name="resource-topology-exporter"].image (by "kubectl-set")',
    );
    expect((await h.exits(3, 'diff rte')).stdout).toMatch(/by "kubectl-set"[^]*- +image: theirs/);
    await h.ok('deploy rte --force-conflicts');
    await h.ok('diff rte');
    expect((await h.get(RTE)).metadata.labels?.team).toBe('theirs');
  });

  test('a field or an object deleted by hand comes back', async () => {
    await h.ok('deploy rte');
    await h.edit(RTE, { spec: { template: { spec: { readinessGates: null } } } });
    await h.delete({ ...CLUSTER_ROLE, name: 'rte' });
    expect(changes(await h.json(0, 'deploy rte'))).toEqual([
      `configured DaemonSet ${RTE.name}`,
      'created ClusterRole rte',
    ]);
  });

  test('an immutable change is caught before any write, and --recreate allows it, but never for a CRD', async () => {
    const binding = (name: string) =>
      h.file(
        rbac('RoleBinding', 'extra', {
          roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name },
        }),
      );
    const crd = (scope: string) => h.file(definition('tasd.test', 'Widget', 'widgets', { scope }));
    await h.ok(`deploy rte --extra ${binding('view')} --extra ${crd('Cluster')}`);
    const relay = await h.relay();
    const changed = `deploy rte --updater-verbose 3 --extra ${binding('edit')}`;
    expect((await h.json(1, `${changed} --extra ${crd('Cluster')}`, relay.via)).errors).toMatchObject([
      { reason: 'ImmutableField' },
    ]);
    expect(
      (await h.exits(1, `${changed} --recreate --extra ${crd('Namespaced')}`, relay.via)).stderr,
    ).toContain('never recreates a CRD');
    expect(relay.writes).toEqual([]);
    await h.ok(`${changed} --recreate --extra ${crd('Cluster')}`);
    expect(await h.kubectl(`get rolebinding extra -n ${RTE_NAMESPACE} -o jsonpath={.roleRef.name}`)).toBe(
      'edit',
    );
  });
});

describe('--atomic', () => {
  test('deletes what a failed first deploy created, and reports the cause and the rollback', async () => {
    await h.ok('deploy api');
    const before = await h.baseline.added();
    failBadImages();
    const report = await h.json(1, 'deploy rte --atomic', BAD_IMAGE);
    expect(report).toMatchObject({ errors: [{ reason: 'ImagePull' }], rollback: { ok: true } });
    await h.expectOnly(before);
  });

  test('restores what a failed upgrade changed and pruned, and leaves things for inspection without it', async () => {
    const old = `rte --extra ${h.file(configMap('changed', { a: '1' }), configMap('pruned'))}`;
    await h.ok(`deploy ${old} --wait`);
    failBadImages();
    const upgrade = `deploy rte --wait --extra ${h.file(configMap('changed', { a: '2', b: '3' }), configMap('added'))}`;
    expect((await h.exits(1, `${upgrade} --atomic`, BAD_IMAGE)).stderr).toMatch(
      /cannot be pulled[^]*Rolled back: 3 configured, 1 deleted/,
    );
    await h.ok(`diff ${old}`);
    await h.ok(`deploy ${old} --wait`);
    await h.ok('status');
    expect(await h.has(inRte('added'))).toBe(false);
    await h.exits(1, upgrade, BAD_IMAGE);
    expect(await h.has(inRte('added'))).toBe(true);
    await h.ok(upgrade);
  });

  test('brings the old updater back when a swap is interrupted', async () => {
    await h.ok('deploy rte --wait');
    h.nodes.fate = ({ metadata }) => (metadata.namespace === 'tas-nfd' ? 'hold' : 'run');
    const running = h.tasd('deploy nfd --atomic --replace-updater');
    await eventually(() => running.stderr().includes('ready 0/3'));
    running.child.kill('SIGINT');
    expect(await running).toMatchObject({
      code: 130,
      stderr: expect.stringContaining('Rolled back') as unknown,
    });
    await h.ok('diff rte');
    expect(await h.has(NFD)).toBe(false);
    expect([...h.nodes.doubled]).toEqual([]);
  });
});

describe('permissions', () => {
  const all = (resources: string[], verbs: string[]) => ({ apiGroups: ['*'], resources, verbs });

  test('that are missing are listed together before the first write', async () => {
    const user = await h.asUserWith(
      all(['*'], ['get', 'list']),
      all(['leases', 'configmaps', 'namespaces', 'clusterroles'], ['*']),
    );
    const { errors } = await h.json(1, 'deploy rte', user);
    expect(errors).toMatchObject([{ reason: 'MissingPermissions' }]);
    expect(errors[0]?.message).toContain(`daemonsets.apps in ${RTE_NAMESPACE}: create, patch\n`);
    expect(errors[0]?.message).toContain(
      `roles.rbac.authorization.k8s.io in ${RTE_NAMESPACE}: create, patch, escalate, bind\n`,
    );
    expect(await h.has({ ...NAMESPACE, name: RTE_NAMESPACE })).toBe(false);
  });

  test.each(['deploy rte', 'remove rte'])('of a user with none at all are listed for %s', async (command) => {
    const { errors } = await h.json(1, command, await h.asUserWith());
    expect(errors).toMatchObject([
      { reason: 'MissingPermissions', message: expect.stringMatching(/daemonsets[^]*leases/) as unknown },
    ]);
  });
});
