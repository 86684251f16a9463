import { expect, test } from 'vitest';
import { CONFIG_MAP, NAMESPACE } from '../../../src/kube/kinds.js';
import type { Workload } from '../../../src/kube/types.js';
import { eventually } from '../../cluster/processes.js';
import { Harness, NFD, RTE, RTE_NAMESPACE } from '../harness.js';

const h = new Harness();
const FAST = '--updater-sync-period 1s';

/** A config that gives each updater the nodes of one pool: worker-0 is in a, the others in b. */
async function split(rte: string, nfd: string): Promise<string> {
  await Promise.all(['a', 'b', 'b'].map((pool, index) => h.label(`worker-${index}`, { pool })));
  return `${FAST} -f ${h.config({ rte: { nodeSelector: { pool: rte } }, nfd: { nodeSelector: { pool: nfd } } })}`;
}

test('--replace-updater swaps the updaters, and a new namespace moves one, with never two on a node', async () => {
  await h.ok('deploy rte --wait');
  h.nodes.lingers = () => true;
  const swap = h.tasd(`deploy nfd --wait --replace-updater ${FAST}`);
  await eventually(() => swap.stderr().includes('3 pods left'));
  expect(await h.has(NFD)).toBe(false);
  h.nodes.lingers = () => false;
  expect((await swap).code).toBe(0);
  expect([
    await h.has({ ...NAMESPACE, name: RTE_NAMESPACE }),
    await h.has({ ...CONFIG_MAP, namespace: 'kube-system', name: 'tasd-rte' }),
  ]).toEqual([false, false]);
  await h.ok(`deploy nfd -f ${h.config({ nfd: { namespace: 'moved' } })}`);
  await eventually(async () => Object.keys(await h.podsByNode('moved')).length === 3);
  expect([...h.nodes.doubled]).toEqual([]);
});

test.each([
  ['rte', 'nfd', NFD, ['a', 'b']],
  ['nfd', 'rte', RTE, ['b', 'a']],
] as const)(
  'nodes that %s gives up go to %s only once the old pods have ended',
  async (giver, taker, ref, [rte, nfd]) => {
    const config = await split(rte, nfd);
    await h.ok(`deploy ${giver} --wait ${FAST}`);
    expect((await h.json(1, `deploy rte nfd ${config} --canary 1`)).errors).toMatchObject([
      { reason: 'CanaryImpossible' },
    ]);
    h.nodes.lingers = () => true;
    for (const components of ['rte nfd', taker]) {
      const waiting = h.tasd(`deploy ${components} ${config}`);
      await eventually(() => waiting.stderr().includes('making way, 2 pods left'));
      waiting.child.kill('SIGINT');
      expect((await waiting).code).toBe(130);
      expect(await h.has(ref)).toBe(false);
    }
    h.nodes.lingers = () => false;
    await h.ok(`deploy rte nfd ${config} --wait`);
    expect([...h.nodes.doubled]).toEqual([]);
  },
);

test.each(['rte nfd', 'rte --replace-updater'])(
  'a rollback of deploy %s gives nodes back only once the new pods have ended',
  async (command) => {
    await h.ok(`deploy rte nfd ${await split('a', 'b')} --wait`);
    await Promise.all(['x', 'x', 'y'].map((side, index) => h.label(`worker-${index}`, { side })));
    const config = h.config({ rte: { nodeSelector: { side: 'x' } }, nfd: { nodeSelector: { side: 'y' } } });
    h.nodes.fate = ({ spec }) => (spec?.nodeName === 'worker-1' ? 'hold' : 'run');
    const running = h.tasd(`deploy ${command} -f ${config} --atomic ${FAST}`);
    await eventually(async () => 'worker-1' in (await h.podsByNode()));
    h.nodes.lingers = ({ metadata }) => metadata.namespace === RTE_NAMESPACE;
    running.child.kill('SIGINT');
    await eventually(() => running.child.exitCode ?? running.stderr().includes(`${RTE.name}: making way`));
    expect((await h.api.get<Workload>(NFD))?.spec.template.spec.nodeSelector?.pool).toBeUndefined();
    [h.nodes.fate, h.nodes.lingers] = [() => 'run', () => false];
    expect((await running).code).toBe(130);
    await h.ok(`diff rte nfd ${await split('a', 'b')}`);
    await eventually(async () => 'worker-1' in (await h.podsByNode(NFD.namespace)));
    expect([...h.nodes.doubled]).toEqual([]);
  },
);

test('two updaters may not trade nodes, and remove topology-updater takes both unless one is chosen', async () => {
  await h.ok(`deploy rte nfd ${await split('a', 'b')} --wait`);
  expect((await h.exits(1, `deploy rte nfd ${await split('b', 'a')}`)).stderr).toContain('would trade nodes');
  await h.ok('remove topology-updater --updater-type RTE');
  expect([await h.has(RTE), await h.has(NFD)]).toEqual([false, true]);
  expect((await h.json(1, 'remove --updater-type RTE')).errors).toMatchObject([{ reason: 'InUse' }]);
  expect(await h.has(NFD)).toBe(true);
  await h.ok('remove topology-updater');
  expect(await h.has(NFD)).toBe(false);
});

test('a selector that would take a running updater off every node is refused, unless --allow-empty', async () => {
  await h.ok('deploy rte --wait');
  const before = await h.podsByNode();
  for (const command of ['rte', 'rte --dry-run', 'rte --canary 1', 'nfd --replace-updater']) {
    const { errors } = await h.json(1, `deploy ${command} --node-selector pool=typo`);
    expect(errors).toMatchObject([{ reason: 'NoMatchingNodes' }]);
  }
  expect(await h.podsByNode()).toEqual(before);
  await h.ok('deploy rte --wait --node-selector pool=typo --allow-empty');
});

test('a canary runs on a node that the new selector keeps', async () => {
  await h.ok('deploy rte --wait');
  const { stderr } = await h.ok(`deploy rte ${await split('b', 'a')} --canary 1 --canary-soak 0`);
  expect(stderr).toContain('on 1 node (worker-1)');
});
