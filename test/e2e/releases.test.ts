import { readFileSync } from 'node:fs';
import yaml from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { DAEMON_SET, DEPLOYMENT, NODE } from '../../src/kube/kinds.js';
import { refOf } from '../../src/kube/objects.js';
import type { Node, Workload } from '../../src/kube/types.js';
import { eventually } from '../cluster/processes.js';
import { tasd, words } from '../cluster/run.js';
import { expectedConfig } from '../releases/exceptions.js';
import {
  CANARY,
  crashTriedPods,
  isTried,
  prepareForScript,
  Release,
  STACK,
  WORKERS,
} from '../releases/release.js';
import { plant, replay } from '../releases/replay.js';
import { changes, CRD_NAME, Harness, RTE, RTE_NAMESPACE } from './harness.js';
import { topology } from './objects.js';

const h = new Harness({ workers: WORKERS, keepApi: false });

const triedOn = () => [...h.nodes.pods.values()].filter(isTried).flatMap(({ spec }) => spec?.nodeName ?? []);

describe.each(Release.all())('release $commit', (release) => {
  const here = { cwd: release.inputs };

  test('every command takes every spelling of its flags', async () => {
    const { shared, own } = release.read('commands');
    // The parser names the first flag that it does not know, and then nothing is run.
    const firstUnknown = async (args: string[]) => {
      const { code, stderr } = await tasd([...args, '--last']);
      return [code, /^error: Unknown option '(.*)'/.exec(stderr)?.[1] ?? stderr];
    };
    expect(await firstUnknown(['deploy', '--first'])).toEqual([2, '--first']);
    for (const [command, { switches, valued }] of Object.entries(own)) {
      // A flag that takes one word more or less than it did leaves a stray one, which names it.
      const args = [
        ...[...shared.switches, ...switches].flatMap((flag) => [flag, '--context', `--value-after${flag}`]),
        ...[...shared.valued, ...valued].flatMap((flag) => [flag, `--value-of${flag}`]),
      ];
      expect.soft(await firstUnknown([command, ...args]), command).toEqual([2, '--last']);
    }
  });

  test('flags and config files give the same settings, and so does the config that it printed', async () => {
    const print = (flags: string) => h.json<object>(0, `config print ${flags}`, here);
    for (const { flags, config } of release.read('settings'))
      expect.soft(await print(flags), flags).toMatchObject(expectedConfig(release.commit, config));
    const printed = yaml.load(readFileSync(release.path('printed.yaml'), 'utf8')) as object;
    expect(await print('-f ../printed.yaml')).toMatchObject(expectedConfig(release.commit, printed));
  });

  test('a script gets the same exit codes, and all of its JSON keys', async () => {
    prepareForScript(h.cluster);
    await replay(h, release, 'script');
  });

  describe('its deploy', () => {
    const deployed = release.objects('deployed');
    // The parts of a history move into Secrets.
    const lasting = deployed.filter(({ metadata }) => !metadata.name.startsWith('tasd-revision-'));
    const identities = async () => ({
      uids: await Promise.all(lasting.map(async (object) => (await h.get(refOf(object))).metadata.uid)),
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

    test('is removed without a trace', async () => {
      await plant(h, deployed);
      await h.ok('remove');
      await h.expectOnly([]);
    });

    describe('with an unfinished canary', () => {
      const rerun = `deploy ${CANARY} --canary 1 --canary-soak 100ms`;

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
        return h.podsByNode();
      }

      test('is finished by a rerun', async () => {
        await plantCanary();
        h.nodes.fate = () => 'run';
        await h.ok(rerun, here);
        await expect.poll(triedOn).toHaveLength(WORKERS);
        await h.ok(`diff ${CANARY}`, here);
        await h.ok('status');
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
      });
    });
  });

  test('its unfinished removal is shown, and finished', async () => {
    await plant(h, release.objects('removal'));
    await h.kubectl(`wait --for condition=Established crd/${CRD_NAME}`);
    await h.plantAs('resource-topology-exporter', topology('worker-0'));
    expect((await h.exits(3, 'status')).stdout).toMatch(/removal of rte.*unfinished/);
    await h.ok('remove');
    await h.expectOnly([]);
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
