import yaml from 'js-yaml';
import { afterEach, describe, expect, test } from 'vitest';
import { DAEMON_SET } from '../../src/kube/kinds.js';
import { refOf } from '../../src/kube/objects.js';
import type { Workload } from '../../src/kube/types.js';
import type { HistoryReport } from '../../src/operations/history.js';
import type { StatusReport } from '../../src/operations/status.js';
import type { TopologyReport } from '../../src/operations/topology.js';
import { expectedConfig } from '../releases/exceptions.js';
import { CLAIM, deleteClaims, FLEET, Release, WORKERS } from '../releases/release.js';
import { plant, replay } from '../releases/replay.js';
import { changes, Harness, RTE, RTE_NAMESPACE } from './harness.js';

const h = new Harness({ workers: WORKERS, keepApi: false });

// This runs before the harness's own reset, after which a claim's namespace is gone.
afterEach(() => deleteClaims(h.cluster));

const LOGIN = { apiVersion: 'v1', kind: 'Secret', namespace: RTE_NAMESPACE, name: 'login' };
const VOLUME = { ...CLAIM, namespace: RTE_NAMESPACE, name: 'data' };

describe.each(Release.all().filter((release) => release.has('history.jsonl')))(
  'release $commit',
  (release) => {
    const here = { cwd: release.inputs };

    test('its history is read, deployed from and rolled back to, with the values of its Secrets', async () => {
      await plant(h, release.objects('history'));
      const recorded = release.read('revisions');
      const volume = (await h.get(VOLUME)).metadata.uid;
      const expectRevisions = async () => {
        const { revisions } = await h.json<HistoryReport>(0, 'history');
        expect(revisions.slice(0, recorded.length)).toMatchObject(recorded.map(({ entry }) => entry));
        for (const { entry, config } of recorded) {
          const { stdout } = await h.ok(`config get --show-secrets --revision ${entry.revision}`);
          expect(yaml.load(stdout)).toMatchObject(expectedConfig(release.commit, config));
        }
      };
      const expectInstalled = async (token: string) => {
        expect((await h.get(LOGIN)).data).toEqual({ token: btoa(token) });
        expect((await h.get<Workload>(RTE)).spec.template.spec.containers[0]?.env).toContainEqual({
          name: 'PROXY_PASSWORD',
          value: 'password-in-a-patch',
        });
        const { metadata } = await h.get(VOLUME);
        expect([metadata.uid, metadata.deletionTimestamp]).toEqual([volume, undefined]);
      };

      await expectRevisions();
      expect((await h.ok('config get --show-secrets')).stdout).toContain('second-token');
      expect((await h.ok('config get')).stdout).not.toContain('second-token');
      await replay(h, release, 'history-script');

      await h.ok('deploy rte --reuse-config --updater-verbose 3');
      await expectInstalled('second-token');
      await h.ok('rollback 3');
      await expectInstalled('third-token');
      // Today's build has now written to the history, and the old revisions must have survived that.
      await expectRevisions();
      await h.ok('rollback 2');
      await expectInstalled('second-token');
      await h.ok('diff rte -f second.yaml', here);
    });

    test('its pools are carried on from its fleet file, and changed and removed one by one', async () => {
      const objects = release.objects('pools');
      const daemonSets = objects.filter(({ kind }) => kind === 'DaemonSet').map(refOf);
      const uids = () => Promise.all(daemonSets.map(async (ref) => (await h.get(ref)).metadata.uid));
      await plant(h, objects);
      const before = await uids();
      await h.ok(`deploy ${FLEET} --wait`, here);
      expect(await uids()).toEqual(before);
      await h.ok(`diff ${FLEET}`, here);
      await replay(h, release, 'pools-script');

      const changed = await h.json(0, 'deploy --reuse-config --pool dpdk --set pools.dpdk.verbose=3');
      expect(changes(changed)).toEqual([`configured DaemonSet ${RTE.name}-dpdk`]);
      await h.ok('remove --pool gpu');
      await expect.poll(() => h.names(DAEMON_SET, RTE_NAMESPACE)).toEqual([`${RTE.name}-dpdk`]);
    });

    test('its snapshot gives the same verdicts', async () => {
      await replay(h, release, 'snapshot-script');
      const from = ['--from', release.path('snapshot.json')];
      const { components, findings } = await h.json<StatusReport>(3, ['status', ...from]);
      expect(components.flatMap(({ pool }) => pool ?? []).sort()).toEqual(['dpdk', 'gpu', 'rest']);
      expect(findings).toContainEqual(expect.objectContaining({ severity: 'error', node: 'worker-3' }));
      expect((await h.json<TopologyReport>(0, ['topology', ...from])).nodes).toHaveLength(WORKERS);
    });
  },
);
