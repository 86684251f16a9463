import { expect, test } from 'vitest';
import { LEASE } from '../../src/kube/kinds.js';
import { describe, type KubeObject, refOf, withoutServerFields } from '../../src/kube/objects.js';
import { flushNamespaces } from '../cluster/reset.js';
import { Harness, NFD } from './harness.js';
import { recordedFailure } from './objects.js';

const h = new Harness({ workers: 1, keepApi: false });

/** All that tasd wrote, without what differs between two equal installs. */
async function state(): Promise<KubeObject[]> {
  const own = (await h.baseline.additions()).filter(
    ({ metadata }) => metadata.labels?.['app.kubernetes.io/managed-by'] && !metadata.ownerReferences,
  );
  return Promise.all(
    own
      .sort((a, b) => describe(a).localeCompare(describe(b)))
      .map(async (each) => withoutServerFields(await h.get(refOf(each)))),
  );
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
  'after SIGKILL at each write of a deploy, a rerun converges and a removal leaves nothing',
  { timeout: 400_000 },
  async () => {
    // Without pods, no round waits out the API server's hold on a new CRD. The removal's test has them.
    const deploy = 'deploy rte --node-selector none=yet';
    await h.ok(deploy);
    const clean = await state();
    await h.baseline.restore();
    let n = 1;
    for (; await killAfterWrite(n, deploy); n++) {
      await h.ok('remove');
      await h.expectOnly([]);
      await killAfterWrite(n, deploy);
      await h.ok(deploy);
      expect(await state(), `write ${n}`).toEqual(clean);
      await h.baseline.restore();
    }
    expect(n).toBeGreaterThan(clean.length);
  },
);

test(
  'after SIGKILL at each write of a removal, a rerun leaves nothing and a deploy converges',
  { timeout: 400_000 },
  async () => {
    await h.ok('deploy rte --wait');
    const clean = await state();
    let n = 1;
    for (; await killAfterWrite(n, 'remove'); n++) {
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
  'after SIGKILL at each write of a swap of updaters and of its rollback, a deploy converges, with never two on a node',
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
    let n = 1;
    for (; await killAfterWrite(n, `${deploy('nfd')} --atomic`, 1); n++) {
      await h.ok(deploy('rte'));
      expect(await state(), `write ${n}`).toEqual(clean);
    }
    expect([n > 2 * clean.length, await state(), [...h.nodes.doubled]]).toEqual([true, clean, []]);
  },
);
