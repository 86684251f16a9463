import { mapValues, uniq } from 'es-toolkit';
import { beforeEach, expect, test } from 'vitest';
import { tally } from '../../../src/cli/views/changes.js';
import { lockRef } from '../../../src/engine/state/lock.js';
import { readiness } from '../../../src/engine/wait/readiness.js';
import type { FleetReport } from '../../../src/fleet/run.js';
import { deploy, onFleet } from '../../../src/index.js';
import type { HistoryReport } from '../../../src/install/history.js';
import type { ChangeReport } from '../../../src/install/pipeline/report.js';
import type { RunEvent } from '../../../src/kube/recorder.js';
import type { Workload } from '../../../src/kube/types.js';
import type { Report } from '../../../src/stack/command/session.js';
import { flagOf } from '../../../src/stack/updaters/recognise.js';
import { fleetKubeconfig } from '../../cluster/fleet.js';
import { eventually } from '../../cluster/processes.js';
import { type RunOptions, tasdInTerminal } from '../../cluster/run.js';
import { changes, EXPIRY, Harness, RTE, RTE_NAMESPACE } from '../harness.js';
import { blocks } from '../manual.js';
import { rbac, recordedFailure } from '../objects.js';

const [lab, east, west] = [
  new Harness({ workers: 1 }),
  new Harness({ workers: 1 }),
  new Harness({ workers: 1 }),
];
const clusters = { lab, east, west };
let fleet = '';
let via: RunOptions = {};

function reach(changed: Parameters<typeof fleetKubeconfig>[0] = {}): RunOptions {
  const contexts = mapValues(clusters, ({ cluster: { plane } }) => ({ plane }));
  return { env: { KUBECONFIG: lab.file(fleetKubeconfig({ ...contexts, ...changed })) } };
}

async function outcomes(code: number, command: string, options = via): Promise<string[]> {
  const report = await lab.json<FleetReport<Report>>(code, command, options);
  expect(report.ok).toBe(code === 0 || code === 3);
  return report.clusters.map(({ context, outcome, errors }) =>
    [context, outcome, ...errors.map(({ reason }) => reason)].join(' '),
  );
}

const installed = () => Promise.all([lab, east, west].map((each) => each.has(RTE)));

/** The log level of each cluster's RTE. */
const levels = () =>
  Promise.all([lab, east, west].map(async (each) => flagOf(await each.get<Workload>(RTE), 'v')));

beforeEach(() => {
  const { plane } = lab.cluster;
  plane.file('base.yaml', { apiVersion: 'tasd/v1', kind: 'Config', components: ['rte'] });
  plane.file('east.yaml', 'updater: { verbose: 3 }');
  fleet = `--fleet ${plane.file('fleet.yaml', blocks('fleets', 'yaml')[0])}`;
  via = reach();
});

test("the manual's example deploys each cluster's config, names the cluster on each line, and is removed again", async () => {
  for (const line of blocks('fleets', 'sh').join('').trim().split('\n')) {
    const { stdout, stderr } = await lab.ok(line.replace('tasd ', ''), {
      ...via,
      cwd: lab.cluster.plane.directory,
    });
    expect((stdout + stderr).split('\n').filter((text) => !/^\[(lab|east|west)\] /.test(text))).toEqual(['']);
  }
  expect(await levels()).toEqual(['2', '3', '1']);
  await lab.ok(`rollback ${fleet} --wave 1`, via);
  expect(await outcomes(3, 'diff rte --contexts lab,east')).toEqual(['lab done', 'east done']);
  await lab.ok(`diff ${fleet}`, via);
  const relay = await lab.relay();
  const rerun = await lab.json<FleetReport<ChangeReport>>(
    0,
    `deploy ${fleet} --wait`,
    reach({ lab: { plane: lab.cluster.plane, server: relay.url } }),
  );
  expect([rerun.clusters.map(({ objects }) => tally(objects)), relay.writes]).toEqual([
    Array(3).fill('9 unchanged'),
    [],
  ]);
  await lab.ok('diff rte --contexts lab,west -f -', { ...via, input: 'apiVersion: tasd/v1\nkind: Config' });
  expect((await lab.ok(`history ${fleet}`, via)).stdout).toMatch(/^\[east\] done: revision \d+, deployed$/m);
  await lab.ok(`validate ${fleet}`, via);

  const { stdout } = await tasdInTerminal(`deploy ${fleet} --wait --updater-verbose 2`, via);
  expect(stdout).toMatch(/lab: .*\r\n +east: waiting/);
  expect(stdout).toMatch(
    /CLUSTER +WAVE +OUTCOME +DETAILS\r\nlab +1 +done +1 configured.*\r\neast +2 +done.*\r\nwest +2 +done.*\r\n$/,
  );
  const seen = new Set<string>();
  const report = await onFleet('remove', {
    contexts: ['lab', 'east', 'west'],
    components: ['rte'],
    ...via,
    onEvent: (_event, name) => seen.add(name),
  });
  expect([report.ok, seen.size, await installed()]).toEqual([true, 3, [false, false, false]]);
});

test('a refusal and an unreachable cluster are listed together, before any write; reading goes on past them', async () => {
  await east.plant(rbac('ClusterRole', 'rte'));
  const relay = await lab.relay();
  const broken = reach({
    lab: { plane: lab.cluster.plane, server: relay.url },
    west: { plane: lab.cluster.plane, server: west.cluster.plane.server },
  });
  expect(await outcomes(1, `deploy ${fleet}`, broken)).toEqual([
    'lab skipped',
    'east failed NotOwned',
    'west failed BadCertificate',
  ]);
  expect(relay.log.filter(({ writes }) => writes)).toEqual([]);
  expect(
    await outcomes(
      1,
      `history ${fleet} --parallel 1`,
      reach({ lab: { plane: west.cluster.plane, server: relay.url } }),
    ),
  ).toEqual(['lab failed BadCertificate', 'east done', 'west done']);
  await lab.exits(1, `diff ${fleet}`, broken);
  lab.cluster.plane.file('east.yaml', 'updater: { maxUnavailable: 0 }');
  expect(await outcomes(2, `diff ${fleet}`, broken)).toEqual([
    'lab done',
    'east failed InvalidInput',
    'west failed BadCertificate',
  ]);
});

test('one cluster under two contexts is refused before any write, also at two addresses', async () => {
  const relay = await lab.relay();
  const twice = reach({ east: { plane: lab.cluster.plane, server: relay.url } });
  const message = 'lab and east are the same cluster';
  expect((await lab.exits(2, `deploy ${fleet}`, twice)).stderr).toContain(message);
  await expect(onFleet('plan', { contexts: ['lab', 'east'], components: ['api'], ...twice })).rejects.toThrow(
    message,
  );
  expect([await installed(), relay.log.filter(({ writes }) => writes)]).toEqual([[false, false, false], []]);
});

test('a dry run stays one if the caller reuses its options at once, on one cluster and on a fleet', async () => {
  const one = { components: ['rte'] as const, dryRun: true, config: { cluster: { context: 'lab' } }, ...via };
  const many = { components: ['rte'] as const, dryRun: true, contexts: ['east', 'west'], ...via };
  const running = Promise.all([deploy(one), onFleet('deploy', many)]);
  one.dryRun = many.dryRun = false;
  expect((await running).map(({ ok }) => ok)).toEqual([true, true]);
  expect(await installed()).toEqual([false, false, false]);
});

test('a wave that does not turn ready leaves the rest skipped, Ctrl-C frees every lock, and a rerun converges', async () => {
  lab.nodes.fate = () => recordedFailure('crash-loop');
  expect(await outcomes(1, `deploy ${fleet}`)).toEqual([
    'lab failed CrashLoop',
    'east skipped',
    'west skipped',
  ]);
  expect(await installed()).toEqual([true, false, false]);

  lab.nodes.fate = () => 'run';
  await eventually(async () => readiness(await lab.get(RTE)).state === 'ready');
  east.nodes.fate = west.nodes.fate = () => 'hold';
  const running = lab.tasd(`deploy ${fleet} --wait`, via);
  await eventually(async () => (await installed()).every(Boolean));
  running.child.kill('SIGINT');
  expect((await running).code).toBe(130);
  expect(await Promise.all([lab, east, west].map((each) => each.has(lockRef())))).toEqual([
    false,
    false,
    false,
  ]);

  east.nodes.fate = west.nodes.fate = () => 'run';
  expect(await outcomes(0, `deploy ${fleet} --wait`)).toEqual(['lab done', 'east done', 'west done']);
});

test('a change is promoted by wave and by name, and a rollback undoes the last run only, last wave first, once', async () => {
  await lab.ok(`deploy ${fleet}`, via);
  await east.ok('deploy rte --reuse-config --updater-sync-period 5s');
  // The other waves' contexts need not be in the kubeconfig.
  const onlyLab = { env: { KUBECONFIG: lab.file(fleetKubeconfig({ lab: { plane: lab.cluster.plane } })) } };
  await lab.ok(`deploy ${fleet} --wave 1 --updater-verbose 2`, onlyLab);
  await lab.ok(`deploy ${fleet} --wave 1 --cluster east --reuse-config --updater-verbose 4`, via);
  expect(await levels()).toEqual(['4', '4', '1']);

  const order: string[] = [];
  const onEvent = ({ type }: RunEvent, name: string) => type === 'object' && order.push(name);
  const report = await onFleet('rollback', { fleet: fleet.replace('--fleet ', ''), ...via, onEvent });
  expect([report.ok, uniq(order), await levels()]).toEqual([true, ['east', 'lab'], ['2', '3', '1']]);

  const again = await lab.json<FleetReport<ChangeReport>>(0, 'rollback --contexts lab,east,west', via);
  expect([again.clusters.flatMap(changes), await levels()]).toEqual([[], ['2', '3', '1']]);
  const { clusters: histories } = await lab.json<FleetReport<HistoryReport>>(0, `history ${fleet}`, via);
  const [ofLab, ofEast, ofWest] = histories.map(({ revisions }) => revisions.at(-1)?.fleetRun);
  expect([ofEast === ofLab, ofWest === ofLab]).toEqual([true, false]);
});

test('a rollback stops before any write for a later change, a removal or an unread history, and goes on after a failure', async () => {
  await lab.ok(`deploy ${fleet} rte scheduler`, via);
  await lab.ok(`deploy ${fleet} --updater-verbose 4`, via);
  await east.ok('deploy rte --reuse-config --updater-verbose 5');
  await west.ok('remove scheduler');
  const unreachable = reach({ lab: { plane: lab.cluster.plane, server: west.cluster.plane.server } });
  expect(await outcomes(1, `rollback ${fleet}`, unreachable)).toEqual([
    'east failed ChangedSince',
    'west failed ChangedSince',
    'lab failed BadCertificate',
  ]);
  expect(await levels()).toEqual(['4', '5', '4']);

  await east.ok('rollback 1');
  await lab.delete(RTE);
  east.nodes.fate = () => recordedFailure('crash-loop');
  await east.kubectl(`delete pods --all -n ${RTE_NAMESPACE}`);
  const both = `rollback ${fleet} --cluster lab --cluster east`;
  expect(await outcomes(1, both)).toEqual([expect.stringMatching(/^east failed CrashLoop/), 'lab skipped']);
  east.nodes.fate = () => 'run';
  await eventually(async () => readiness(await east.get(RTE)).state === 'ready');
  await lab.ok(both, via);
  expect(await levels()).toEqual(['1', '3', '4']);
});

test('a run that was cut off and its rerun are undone together, unless a stack was removed since', async () => {
  await lab.ok(`deploy ${fleet}`, via);
  lab.nodes.fate = () => 'hold';
  const running = lab.tasd(`deploy ${fleet} --updater-verbose 4`, via);
  await eventually(async () => (await levels())[0] === '4');
  running.child.kill('SIGINT');
  await running;
  lab.nodes.fate = () => 'run';
  await lab.ok(`deploy ${fleet} --updater-verbose 4`, via);
  await west.ok('remove');
  expect(await outcomes(1, `rollback ${fleet}`)).toEqual([
    'east skipped',
    'west failed NoHistory',
    'lab skipped',
  ]);
  await lab.ok('rollback --contexts lab,east', via);
  await west.ok('deploy rte');
  expect(await levels()).toEqual(['1', '3', '1']);
});

test('credential plugins prompt one at a time, and once for a plan and its run', async () => {
  const plugin = ({ cluster: { plane } }: Harness) => {
    const script = `printf 'ask ' >&2; sleep 0.2; echo answered >&2; echo '{"status":{"token":"${plane.tokens.admin}"}}'`;
    return {
      plane,
      user: { exec: { apiVersion: 'client.authentication.k8s.io/v1', command: 'sh', args: ['-c', script] } },
    };
  };
  const { stderr } = await lab.ok('deploy api --contexts lab,east,west', reach(mapValues(clusters, plugin)));
  expect(stderr.split('\n').filter((line) => /ask|answered/.test(line))).toEqual([
    'ask answered',
    'ask answered',
    'ask answered',
  ]);
});

test('a credential plugin that hangs fails only its own cluster', async () => {
  const user = (command: string, ...args: string[]) => ({
    exec: { apiVersion: 'client.authentication.k8s.io/v1', command, args },
  });
  const [{ plane }, other] = [lab.cluster, east.cluster.plane];
  const options = reach({
    lab: { plane, user: user('sleep', '60') },
    east: { plane: other, user: user('echo', JSON.stringify({ status: { token: other.tokens.admin } })) },
  });
  expect(await outcomes(1, `history --contexts lab,east -T ${EXPIRY}`, options)).toEqual([
    'lab failed Timeout',
    'east done',
  ]);
});

test.each([
  ['--contexts lab,lab', 'given twice'],
  ['--contexts lab,wast', 'no context "wast"'],
  ['--contexts lab --context east', 'for a single cluster'],
  ['--contexts lab --parallel 0', 'Give 1 or more'],
  ['--wave 1', 'Add --fleet'],
  ['--contexts lab,east --cluster lab', 'Add --fleet'],
])('deploy %s is a usage error', async (flags, words) => {
  expect((await lab.exits(2, `deploy ${flags}`, via)).stderr).toContain(words);
});

test('what is deleted after the plan is put back, since each cluster is read again under its lock', async () => {
  await lab.ok('deploy rte');
  const relay = await lab.relay();
  let deletion: Promise<void> | undefined;
  relay.handle = async (exchange) => {
    // The plan and the run each begin by asking for the version.
    if (relay.log.filter(({ path }) => path === '/version').length > 1) deletion ??= lab.delete(RTE);
    await deletion;
    return exchange.forward();
  };
  const report = await lab.json<FleetReport<ChangeReport>>(
    0,
    'deploy rte --contexts lab',
    reach({ lab: { plane: lab.cluster.plane, server: relay.url } }),
  );
  expect(report.clusters.flatMap(changes)).toContain(`created DaemonSet ${RTE.name}`);
});
