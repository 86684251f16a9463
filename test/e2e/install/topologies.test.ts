import { beforeEach, expect, test } from 'vitest';
import { TOPOLOGY } from '../../../src/kube/kinds.js';
import type { TopologyObject } from '../../../src/numa/zones.js';
import { poolOf } from '../../../src/stack/components/parts/pool.js';
import { eventually } from '../../cluster/processes.js';
import { flushNamespaces } from '../../cluster/reset.js';
import { changes, Harness, RTE } from '../harness.js';
import { recordedFailure } from '../objects.js';

// A NodeResourceTopology belongs to its node, and is deleted exactly when no updater covers the node.

const h = new Harness({ workers: 0 });
const [A, B] = [{ nodeSelector: { pool: 'a' } }, { nodeSelector: { pool: 'b' } }];
const withPools = (pools: object) =>
  `-f ${h.config({ pools, components: ['topology-updater'], updater: { syncPeriod: '1s' } })}`;
const uids = async () =>
  (await h.api.list(TOPOLOGY)).map(({ metadata }) => `${metadata.name} ${metadata.uid}`);

const published = async () => {
  const { attributes, metadata } = await h.get<TopologyObject>({ ...TOPOLOGY, name: 'a-0' });
  return JSON.stringify([metadata.annotations, attributes]);
};

beforeEach(async () => {
  for (const pool of ['a', 'b']) await h.nodes.add(`${pool}-0`, { labels: { pool } });
});

test("nodes keep theirs when --atomic undoes a rename, and when they leave NFD's last pool for RTE", async () => {
  await h.ok(`deploy --wait ${withPools({ a: A, b: { ...B, updater: 'nfd' } })}`);
  const before = await uids();
  h.nodes.fate = (pod) => (poolOf(pod) === 'renamed' ? recordedFailure('crash-loop') : 'run');
  const undone = await h.json(1, `deploy --atomic ${withPools({ renamed: A, b: { ...B, updater: 'nfd' } })}`);
  expect([undone.rollback?.ok, await uids()]).toEqual([true, before]);

  await h.ok(`deploy --wait ${withPools({ a: A, b: B })}`);
  await flushNamespaces(h.api);
  expect(await uids()).toEqual(before);
});

test('NFD inherits nothing of an RTE whose DaemonSet someone has deleted', async () => {
  await h.ok('deploy rte --wait');
  await h.delete(RTE);
  await eventually(() => h.nodes.pods.size === 0);
  await h.ok('deploy nfd');
  expect(await published()).not.toMatch(/rte-update|FingerprintMethod/);
});

test("a narrower selector deletes those of the dropped nodes, and NFD inherits nothing of RTE's", async () => {
  await h.ok('deploy rte --wait');
  const [kept] = await uids();
  expect(changes(await h.json(0, 'deploy rte --wait --node-selector pool=a'))).toEqual([
    `configured DaemonSet ${RTE.name}`,
    'created ConfigMap tasd-pools',
    'deleted NodeResourceTopology b-0',
  ]);

  expect(await published()).toMatch(/rte-update.*FingerprintMethod/);
  await h.ok('deploy nfd --wait --replace-updater --node-selector pool=a');
  expect(await uids()).toEqual([kept]);
  expect(await published()).not.toMatch(/rte-update|FingerprintMethod/);
});
