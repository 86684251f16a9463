import { describe, expect, test } from 'vitest';
import type { AuditReport } from '../../../src/check/audit.js';
import { UNALIGNED } from '../../cluster/kubelets.js';
import { Harness } from '../harness.js';
import { guaranteed, namespace, object, podSpec, workload } from '../objects.js';

const h = new Harness({ workers: 0 });

const WHOLE = podSpec(guaranteed('2', '1Gi'));
const WITH_PROXY = { containers: [...WHOLE.containers, { name: 'proxy', image: 'proxy' }] };
const onPool = (spec: object, pool: string) => ({ ...spec, nodeSelector: { pool } });

const rowsOf = ({ workloads }: AuditReport) =>
  workloads.map(({ kind, name, pods, state, findings }) =>
    [`${kind}/${name}`, pods, state, ...findings.map(({ reason }) => reason)].join(' '),
  );
const rows = async (code: number, args = '') => rowsOf(await h.json<AuditReport>(code, `audit ${args}`));

describe('an audit of a cluster', () => {
  const EXPECTED = [
    'StatefulSet/ledger 0 blocked TooLargeForZone NotRouted',
    'Deployment/legacy 1 unaligned NodeNotAligning NotRouted',
    'Deployment/pricer 1 unaligned NotGuaranteed NotRouted',
    'Deployment/encoder 2 aligned NotRouted',
    'Simulation/wind 1 aligned NotRouted',
    'CronJob/nightly 0 alignable NotRouted',
  ];

  test('gives each workload one row, live, from a snapshot and with few rights', async () => {
    await h.nodes.add('numa-0', { labels: { pool: 'numa' } });
    await h.nodes.add('plain-0', { labels: { pool: 'plain' }, kubelet: UNALIGNED });
    await h.ok('deploy --wait');
    const template = { spec: { ...onPool(WHOLE, 'numa'), restartPolicy: 'Never' } };
    const simulation = {
      apiVersion: 'example.com/v1',
      kind: 'Simulation',
      name: 'wind',
      uid: 'u',
      controller: true,
    };
    await h.plant(namespace('team'));
    // Admission refuses a pod until the controller manager has made this.
    await h.kubectl('wait --for create serviceaccount/default -n team');
    await h.plant(
      workload('Deployment', 'team/encoder', onPool(WHOLE, 'numa'), { replicas: 2 }),
      workload('Deployment', 'team/pricer', onPool(WITH_PROXY, 'numa')),
      workload('Deployment', 'team/legacy', onPool(WHOLE, 'plain')),
      workload('Deployment', 'team/web'),
      workload('StatefulSet', 'team/ledger', onPool(podSpec(guaranteed('12', '1Gi')), 'numa'), {
        replicas: 0,
      }),
      object('batch/v1', 'CronJob', 'team/nightly', {
        spec: { schedule: '0 0 1 1 *', jobTemplate: { spec: { template } } },
      }),
      object('batch/v1', 'Job', 'team/wind-1', { spec: { template } }, { ownerReferences: [simulation] }),
      object('v1', 'Pod', 'team/known', { spec: WITH_PROXY }, { annotations: { 'tasd/audit': 'ignore' } }),
    );
    await expect
      .poll(async () => rowsOf(await h.json<AuditReport>(3, 'audit')), { timeout: 20_000 })
      .toEqual(EXPECTED);

    const { stdout } = await h.exits(3, 'audit');
    expect(stdout).toMatch(/Deployment\/pricer +1 +unaligned +container proxy has no limits/);
    expect(stdout).toContain('2 aligned, 1 alignable, 2 unaligned, 1 blocked.');
    expect(await rows(0, '-l pool=plain')).toEqual([EXPECTED[1]]);
    await h.exits(3, 'audit -l pool=plain --fail-on warning');
    expect(await rows(0, '-n default')).toEqual([]);
    expect((await h.exits(1, 'audit -n taem')).stderr).toContain('There is no namespace taem.');
    expect(await rows(3, '-n team --all')).toEqual([...EXPECTED, 'Deployment/web 1 shared']);
    expect((await h.exits(3, 'audit -o prometheus')).stdout).toContain(
      'tasd_audit_workloads{state="unaligned"} 2\n',
    );

    const reader = await h.asAccount(
      'default/reader',
      (await h.ok('rbac audit --service-account default/reader')).stdout,
    );
    expect(rowsOf(await h.json<AuditReport>(3, 'audit', reader))).toEqual(EXPECTED);
    const snapshot = h.file((await h.ok('snapshot')).stdout);
    expect(await rows(3, `--from ${snapshot}`)).toEqual(EXPECTED);

    const manifest = h.file(
      JSON.stringify(workload('Deployment', 'team/big', onPool(podSpec(guaranteed('12', '1Gi')), 'numa'))),
    );
    expect(await rows(0, manifest)).toEqual(['Deployment/big 0 alignable NotRouted']);
    for (const against of [`--from ${snapshot}`, '--context local'])
      expect(await rows(3, `${manifest} ${against}`)).toEqual([
        'Deployment/big 0 blocked TooLargeForZone NotRouted',
      ]);

    const tenant = await h.asUserWith({
      apiGroups: ['', 'apps'],
      resources: ['pods', 'deployments'],
      verbs: ['list'],
    });
    const partial = await h.json<AuditReport>(1, 'audit -n team', tenant);
    expect(partial.errors.map(({ message }) => message)).toContain(
      'The user may not list nodes, so nothing was held against the zones.',
    );
    expect(partial.counts).toMatchObject({ aligned: 0 });
    expect((await h.exits(1, 'audit -o prometheus', tenant)).stdout).not.toContain('tasd_audit_workloads');

    // A simulated container has no ID, so there is nothing to measure.
    const measured = await h.json<AuditReport>(3, 'audit --measure');
    expect(rowsOf(measured)).toContain('Deployment/encoder 2 unknown Unknown NotRouted');
  });

  test('goes by pool and through a fleet, and does not count a pod that the kubelet has yet to admit', async () => {
    await h.nodes.add('numa-0', { labels: { pool: 'numa' } });
    await h.nodes.add('plain-0', { labels: { pool: 'plain' }, kubelet: UNALIGNED });
    const pools = ['numa', 'plain'].map((pool) => `--set pools.${pool}.nodeSelector.pool=${pool}`).join(' ');
    await h.ok(`deploy --wait ${pools}`);
    await h.plant(
      namespace('team'),
      workload('Deployment', 'team/encoder', onPool(WHOLE, 'numa')),
      workload('Deployment', 'team/legacy', onPool(WHOLE, 'plain')),
    );
    await expect.poll(() => rows(0, '--pool plain'), { timeout: 20_000 }).toEqual([EXPECTED[1]]);
    await expect.poll(() => rows(0, '--pool numa')).toEqual(['Deployment/encoder 1 aligned NotRouted']);
    const fleet = await h.json<{ clusters: object[] }>(3, 'audit --contexts local --fail-on warning');
    expect(JSON.stringify(fleet.clusters)).toContain('NodeNotAligning');

    const { stdout } = await h.ok('snapshot -o json');
    const starting = h.file(stdout.replaceAll('"Running"', '"Pending"'));
    expect(await rows(0, `--from ${starting} --pool numa`)).toEqual([
      'Deployment/encoder 1 alignable NotRouted',
    ]);
  });
});
