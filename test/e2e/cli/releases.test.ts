import { uniq } from 'es-toolkit';
import yaml from 'js-yaml';
import { describe, expect, test } from 'vitest';
import type { HistoryReport } from '../../../src/install/history.js';
import { DAEMON_SET, DEPLOYMENT, NODE } from '../../../src/kube/kinds.js';
import type { Node, Workload } from '../../../src/kube/types.js';
import { eventually } from '../../cluster/processes.js';
import { tasd, words } from '../../cluster/run.js';
import { expectedConfig } from '../../releases/exceptions.js';
import {
  BACKUP,
  CANARY,
  crashTriedPods,
  type Flags,
  isTried,
  prepareForScript,
  Release,
  STACK,
  WORKERS,
} from '../../releases/release.js';
import { plant, releaseHarness, replay, scriptRuns, uidsOf } from '../../releases/replay.js';
import { changes, CRD_NAME, RTE, RTE_NAMESPACE } from '../harness.js';
import { topology } from '../objects.js';

const h = releaseHarness();

const triedOn = () => [...h.nodes.pods.values()].filter(isTried).flatMap(({ spec }) => spec?.nodeName ?? []);

const outcomes = async () =>
  (await h.json<HistoryReport>(0, 'history')).revisions.map(({ outcome }) => outcome);

test('every command takes every spelling of its flags that any release had', async () => {
  // The parser names the first flag that it does not know, and then nothing is run.
  const firstUnknown = async (args: string[]) => {
    const { code, stderr } = await tasd([...args, '--last']);
    return [code, /^error: Unknown option '(.*)'/.exec(stderr)?.[1] ?? stderr];
  };
  expect(await firstUnknown(['deploy', '--first'])).toEqual([2, '--first']);
  const recorded = Release.all().map((release) => release.read('commands'));
  for (const command of uniq(recorded.flatMap(({ own }) => Object.keys(own)))) {
    const flags = recorded.flatMap(({ shared, own }) => (own[command] ? [shared, own[command]] : []));
    const spellings = (kind: keyof Flags) => uniq(flags.flatMap((each) => each[kind]));
    // A flag that takes one word more or less than it did leaves a stray one, which names it.
    const args = [
      ...spellings('switches').flatMap((flag) => [flag, '--context', `--value-after${flag}`]),
      ...spellings('valued').flatMap((flag) => [flag, `--value-of${flag}`]),
    ];
    expect.soft(await firstUnknown([command, ...args]), command).toEqual([2, '--last']);
  }
});

describe.each(Release.all())('release $commit', (release) => {
  const here = { cwd: release.inputs };

  test('flags and config files give the same settings, and so does the config that it printed', async () => {
    const print = (flags: string) => h.json<object>(0, `config print ${flags}`, here);
    for (const { flags, config } of release.read('settings'))
      expect.soft(await print(flags), flags).toMatchObject(expectedConfig(release.commit, config));
    const printed = yaml.load(release.text('printed.yaml')) as object;
    expect(await print('-f ../printed.yaml')).toMatchObject(expectedConfig(release.commit, printed));
  });

  describe('its deploy', () => {
    const deployed = release.objects('deployed');
    // The parts of a history move into Secrets.
    const lasting = deployed.filter(({ metadata }) => !metadata.name.startsWith('tasd-revision-'));
    const identities = async () => ({
      uids: await uidsOf(h, lasting),
      workloads: [await h.names(DAEMON_SET), await h.names(DEPLOYMENT)],
    });

    test('is carried on in place, with nothing adopted or forced', async () => {
      await plant(h, deployed);
      const before = await identities();
      await h.ok(`deploy ${STACK} --wait`, here);
      expect(await identities()).toEqual(before);
      await h.ok(`diff ${STACK}`, here);
      await h.ok('diff --reuse-config');
      await h.ok('status');
    });

    test('loses the extras and the fields that the config no longer has', async () => {
      await plant(h, deployed);
      const team = async () => (await h.get(RTE)).metadata.labels?.team;
      expect(await team()).toBe('platform');
      expect(changes(await h.json(0, 'deploy --reset-config --extra extra.yaml', here))).toContain(
        'deleted ConfigMap notes',
      );
      expect((await h.baseline.added()).filter((name) => /dashboard|numa-critical|notes/.test(name))).toEqual(
        ['ConfigMap default/dashboard', 'PriorityClass numa-critical'],
      );
      expect(await team()).toBeUndefined();
    });

    describe('with an unfinished canary', () => {
      const rerun = `deploy ${CANARY} --canary 1 --canary-soak 100ms`;
      const hasHistory = deployed.some(({ metadata }) => metadata.name === 'tasd-history');

      /** Returns each node's pod, with the canary's still starting on worker-0. */
      async function plantCanary(): Promise<Record<string, unknown>> {
        h.nodes.fate = (pod) => (isTried(pod) ? 'hold' : 'run');
        await plant(h, deployed);
        await plant(h, release.objects('canary'));
        await h.kubectl(
          `delete pod -n ${RTE_NAMESPACE} --field-selector spec.nodeName=worker-0 --wait=false`,
        );
        await eventually(() => triedOn().join() === 'worker-0');
        expect((await h.exits(3, 'status')).stdout).toMatch(/canary.*worker-0.*unfinished/);
        if (hasHistory) expect(await outcomes()).toEqual(['deployed', 'pending']);
        if (hasHistory) expect((await h.ok('config get rte')).stdout).not.toContain('verbose: 9');
        return h.podsByNode();
      }

      test('is finished by a rerun', async () => {
        await plantCanary();
        h.nodes.fate = () => 'run';
        await h.ok(rerun, here);
        await expect.poll(triedOn).toHaveLength(WORKERS);
        await h.ok(`diff ${CANARY}`, here);
        await h.ok('status');
        expect(await h.has(BACKUP)).toBe(false);
        // If the manifests have changed since the release, the rerun is a revision of its own.
        if (hasHistory) expect((await outcomes()).join()).toMatch(/^deployed,(failed,)?deployed$/);
      });

      test("is undone by a rerun that fails, back to the release's version", async () => {
        const pods = await plantCanary();
        crashTriedPods(h.cluster);
        expect((await h.json(1, rerun, here)).rollback).toMatchObject({ ok: true });
        const { spec } = deployed.find(({ kind }) => kind === 'DaemonSet') as Workload;
        expect((await h.get<Workload>(RTE)).spec).toEqual(spec);
        expect(await h.podsByNode()).toEqual({ ...pods, 'worker-0': expect.any(String) as unknown });
        await expect.poll(triedOn).toEqual([]);
        await h.ok('status --wait');
        expect(await h.has(BACKUP)).toBe(false);
        if (hasHistory) expect(uniq(await outcomes())).toEqual(['deployed', 'rolled back']);
      });
    });
  });

  describe('its unfinished maintenance', () => {
    const maintain = `maintain --max-unavailable ${WORKERS}`;

    async function expectEnded(): Promise<void> {
      const nodes = await h.api.list<Node>(NODE);
      expect(nodes.filter(({ metadata }) => metadata.annotations?.['tasd/maintenance'])).toEqual([]);
      // The operator had cordoned worker-0 beforehand.
      expect(nodes.filter(({ spec }) => spec?.unschedulable)).toMatchObject([
        { metadata: { name: 'worker-0' } },
      ]);
    }

    test('is resumed in each phase, and no node is reconfigured twice', async () => {
      await plant(h, release.objects('maintenance'));
      // worker-0 was handed to the operator, and the command has succeeded on worker-2.
      await h.ok(`${maintain} worker-0`);
      const { stderr } = await h.ok([...words(`${maintain} worker-1 worker-2 worker-3 --exec`), 'echo ran']);
      expect(stderr.match(/worker-\d(?= \| ran)/g)?.sort()).toEqual(['worker-1', 'worker-3']);
      await expectEnded();
    });

    test('is ended by --abort', async () => {
      await plant(h, release.objects('maintenance'));
      await h.ok(`${maintain} -l kubernetes.io/os=linux --abort`);
      await expectEnded();
    });
  });
});

// The remaining tests delete the CRD, which slows the test after each of them. So they come last.

describe.each(Release.all())('release $commit', (release) => {
  test('its deploy is removed without a trace', async () => {
    await plant(h, release.objects('deployed'));
    await h.ok('remove');
    await h.expectOnly([]);
  });

  test('its unfinished removal is shown, and finished', async () => {
    await plant(h, release.objects('removal'));
    await h.kubectl(`wait --for condition=Established crd/${CRD_NAME}`);
    await h.plantAs('resource-topology-exporter', topology('worker-0'));
    expect((await h.exits(3, 'status')).stdout).toMatch(/removal of rte.*unfinished/);
    await h.ok('remove');
    await h.expectOnly([]);
  });
});

for (const { release, others } of scriptRuns(Release.all())) {
  const commits = [release, ...others].map(({ commit }) => commit).join(', ');
  test(`the script of ${commits} gets the same exit codes, and all of its JSON keys`, async () => {
    // The script begins on a cluster that has no CRD.
    await h.baseline.restore();
    prepareForScript(h.cluster);
    await replay(h, release, 'script', others);
  });
}
