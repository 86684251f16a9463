import { expect, test } from 'vitest';
import type { HistoryReport } from '../../../src/install/history.js';
import { readHistory } from '../../../src/install/revisions/store.js';
import { LEASE } from '../../../src/kube/kinds.js';
import { describe, type KubeObject, refOf, withoutServerFields } from '../../../src/kube/objects.js';
import { flushNamespaces } from '../../cluster/reset.js';
import { Harness, NFD } from '../harness.js';
import { configMap, object, recordedFailure } from '../objects.js';

const h = new Harness({ workers: 1, keepApi: false });

/** A sweep kills at every third write, and the seed chooses the first. With a step of 1, as in CI, it kills at each. */
const STEP = Number(process.env.TASD_TEST_KILL_STEP ?? 3);
const FIRST = 1 + (Number(process.env.TASD_TEST_SEED ?? 1) % STEP);

function withoutGeneration(each: KubeObject): KubeObject {
  delete each.metadata.annotations?.['deprecated.daemonset.template.generation'];
  return each;
}

/** All that tasd wrote, without what differs between two equal installs. */
async function state(): Promise<KubeObject[]> {
  const own = (await h.baseline.additions()).filter(
    ({ metadata }) =>
      metadata.labels?.['app.kubernetes.io/managed-by'] &&
      metadata.labels['app.kubernetes.io/component'] !== 'history' &&
      !metadata.ownerReferences,
  );
  return Promise.all(
    own
      .sort((a, b) => describe(a).localeCompare(describe(b)))
      .map(async (each) => withoutGeneration(withoutServerFields(await h.get(refOf(each))))),
  );
}

async function outcomes(): Promise<string[]> {
  return (await readHistory(h.api)).revisions.map(({ outcome }) => outcome);
}

/** Runs a command and kills it once its nth write has landed. False if it ended with fewer. */
async function killAfterWrite(n: number, command: string, exitCode = 0): Promise<boolean> {
  const relay = await h.relay();
  let writes = 0;
  relay.handle = async (exchange) => {
    // Renewals come by the clock, and would shift the count.
    const counts =
      exchange.writes && !(exchange.path.includes('/leases/') && exchange.body.includes('"uid"'));
    if (counts && ++writes > n) return;
    const last = counts && writes === n;
    await exchange.forward({ lose: last });
    if (last) running.child.kill('SIGKILL');
  };
  const running = h.tasd(command, relay.via);
  const { code, stderr } = await running;
  relay.close();
  expect([exitCode, null], stderr).toContain(code);
  // The expiry of a killed run's lock has a test of its own.
  const lock = await h.api.get({ ...LEASE, namespace: 'kube-system', name: 'tasd-lock' });
  if (lock) await h.api.delete(lock);
  await flushNamespaces(h.api);
  return code === null;
}

test(
  'after SIGKILL at any write of a deploy, a rerun converges and a removal leaves nothing',
  { timeout: 400_000 },
  async () => {
    // Without pods, no round waits out the API server's hold on a new CRD. The removal's test has them.
    const deploy = 'deploy rte --node-selector none=yet --allow-empty';
    await h.ok(deploy);
    const clean = await state();
    await h.baseline.restore();
    let n = FIRST;
    for (; await killAfterWrite(n, deploy); n += STEP) {
      await h.ok('remove');
      await h.expectOnly([]);
      await killAfterWrite(n, deploy);
      await h.ok(deploy);
      expect(await state(), `write ${n}`).toEqual(clean);
      expect((await outcomes()).at(-1), `write ${n}`).toBe('deployed');
      await h.baseline.restore();
    }
    expect(n).toBeGreaterThan(clean.length);
  },
);

test(
  'after SIGKILL at any write of a removal, a rerun leaves nothing and a deploy converges',
  { timeout: 400_000 },
  async () => {
    await h.ok('deploy rte --wait');
    const clean = await state();
    let n = FIRST;
    for (; await killAfterWrite(n, 'remove'); n += STEP) {
      await h.ok('deploy rte --wait');
      expect(await state(), `write ${n}`).toEqual(clean);
      await killAfterWrite(n, 'remove');
      await h.ok('remove');
      await h.expectOnly([]);
      await h.ok('deploy rte --wait');
    }
    expect(n).toBeGreaterThan(clean.length);
  },
);

test(
  'after SIGKILL at any write of a swap of updaters and of its rollback, a deploy converges, with never two on a node',
  { timeout: 600_000 },
  async () => {
    // In one namespace, so that no round waits for another to go.
    const config = h.config({
      nfd: { namespace: 'tas-topology-updater' },
      networkPolicy: { enabled: false },
    });
    const deploy = (updater: string) => `deploy ${updater} -f ${config} --replace-updater --wait`;
    await h.ok(deploy('rte'));
    const clean = await state();
    h.nodes.fate = ({ metadata }) =>
      metadata.name.startsWith(NFD.name) ? recordedFailure('crash-loop') : 'run';
    let n = FIRST;
    for (; await killAfterWrite(n, `${deploy('nfd')} --atomic`, 1); n += STEP) {
      await h.ok(deploy('rte'));
      expect(await state(), `write ${n}`).toEqual(clean);
    }
    expect([n > 2 * clean.length, await state(), [...h.nodes.doubled]]).toEqual([true, clean, []]);
  },
);

test('after SIGKILL at each write of a rollback, it shows as pending, and a rerun ends it at the same revision', async () => {
  const deploy = (pin: string) =>
    `deploy api --extra ${h.file(object('v1', 'Secret', 'login', { stringData: { pin } }), configMap(`only-${pin}`))}`;
  await h.ok(deploy('1'));
  const clean = await state();
  const seen = new Set<string | undefined>();
  for (let n = 1; ; n++) {
    await h.ok(deploy('2'));
    if (!(await killAfterWrite(n, 'rollback'))) break;
    const { revisions } = await h.json<HistoryReport>(0, 'history');
    seen.add(revisions.at(-1)?.outcome);
    // Once its last write has landed, the rollback is over, and another would undo it.
    if (revisions.at(-1)?.outcome === 'pending' || !revisions.at(-1)?.changes[0]?.startsWith('rollback'))
      await h.ok('rollback');
    expect([await state(), (await outcomes()).includes('pending')], `write ${n}`).toEqual([clean, false]);
  }
  expect(seen).toEqual(new Set(['deployed', 'pending']));
  await h.ok('remove');
  await h.expectOnly([]);
});

test(
  'after SIGKILL at any write of a move between pools, a rerun converges, with never two on a node',
  { timeout: 400_000 },
  async () => {
    await h.nodes.add('moving', { labels: { pool: 'a', side: 'left' } });
    await h.nodes.add('dropped', { labels: { pool: 'a' } });
    await h.label('worker-0', { pool: 'a', stays: 'yes' });
    const deploy = (pools: object) => `deploy rte --wait -f ${h.config({ pools })}`;
    const before = deploy({ a: { nodeSelector: { pool: 'a' } } });
    const after = deploy({ a: { nodeSelector: { stays: 'yes' } }, b: { nodeSelector: { side: 'left' } } });
    await h.ok(after);
    const clean = [await state(), ['moving', 'worker-0']];
    let n = FIRST;
    for (await h.ok(before); await killAfterWrite(n, after); n += STEP) {
      await h.ok(after);
      expect([await state(), await h.topologies()], `write ${n}`).toEqual(clean);
      await h.ok(before);
    }
    expect([n > 7, [...h.nodes.doubled]]).toEqual([true, []]);
  },
);
