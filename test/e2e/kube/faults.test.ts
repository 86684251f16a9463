import { describe, expect, test } from 'vitest';
import { LEASE, NODE } from '../../../src/kube/kinds.js';
import type { Lease } from '../../../src/kube/types.js';
import { eventually, freePort } from '../../cluster/processes.js';
import type { Exchange } from '../../cluster/relay.js';
import { EXPIRY, Harness, RTE } from '../harness.js';
import { object } from '../objects.js';

const h = new Harness();
const LOCK = { ...LEASE, namespace: 'kube-system', name: 'tasd-lock' };

/** A deploy that holds the lock and waits for pods that do not start. */
async function waitingDeploy(options?: Parameters<typeof h.tasd>[1]) {
  h.nodes.fate = () => 'hold';
  const running = h.tasd('deploy rte --wait', options);
  await eventually(() => running.stderr().includes('ready 0/3'));
  return { running, release: () => (h.nodes.fate = () => 'run') };
}

describe('the lock', () => {
  test('makes a second run wait and name the holder', async () => {
    const { running, release } = await waitingDeploy();
    const second = h.tasd('deploy rte --updater-verbose 2');
    await eventually(() => second.stderr().includes(`pid ${running.child.pid ?? 0}`));
    expect((await h.json(1, `remove -T ${EXPIRY}`)).errors[0]?.message).toMatch(
      /waiting for Lease kube-system\/tasd-lock, which tasd deploy on/,
    );
    expect((await h.get(RTE)).metadata.generation).toBe(1);
    release();
    expect([(await running).code, (await second).code]).toEqual([0, 0]);
    expect(await h.has(LOCK)).toBe(false);
  });

  test('of a killed run expires within 15 s', async () => {
    const { running } = await waitingDeploy();
    running.child.kill('SIGKILL');
    await running;
    expect((await h.get<Lease>(LOCK)).spec?.leaseDurationSeconds).toBeLessThan(15);
    // Only the wait for the lock is timed, since the run's start and its work take seconds on shared cores.
    const holder = async () => (await h.api.get<Lease>(LOCK))?.spec?.holderIdentity;
    const killed = await holder();
    const next = h.tasd('deploy rte');
    await eventually(() => next.stderr().includes('Waiting for the lock'));
    await expect.poll(holder, { timeout: 15_000 }).not.toBe(killed);
    expect((await next).code).toBe(0);
  });

  test.each([
    ['SIGINT', 130],
    ['SIGTERM', 143],
  ] as const)('is released on %s', async (signal, code) => {
    h.nodes.fate = () => 'hold';
    const running = h.tasd('deploy rte --wait -o json');
    await eventually(() => running.stderr().includes('ready 0/3'));
    running.child.kill(signal);
    const outcome = await running;
    expect([outcome.code, JSON.parse(outcome.stdout)]).toMatchObject([
      code,
      { ok: false, errors: [{ reason: 'Interrupted' }] },
    ]);
    expect(await h.has(LOCK)).toBe(false);
  });

  test('stops a run that loses it', async () => {
    const { running } = await waitingDeploy();
    await h.edit(LOCK, { spec: { holderIdentity: 'another' } });
    expect(await running).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('was taken by another') as unknown,
    });
    expect((await h.get<Lease>(LOCK)).spec?.holderIdentity).toBe('another');
  });

  test('is named when it hangs, and when writes wait for its renewal', async () => {
    const relay = await h.relay();
    const hint = expect.stringContaining('admission webhook') as unknown;
    let claims = 0;
    relay.handle = (exchange) => {
      if (exchange.method === 'PATCH' && exchange.path.includes('/leases/')) {
        if (claims-- <= 0) return undefined;
      }
      // Keeps the run busy until the lock is overdue.
      else if (exchange.writes && exchange.path.includes('/daemonsets/')) {
        exchange.answer(503, 'Busy', { 'retry-after': '1' });
        return undefined;
      }
      return exchange.forward();
    };
    expect((await h.json(1, `deploy rte -T ${EXPIRY}`, relay.via)).errors).toMatchObject([
      {
        message: expect.stringContaining('create Lease kube-system/tasd-lock: it did not answer') as unknown,
        hint,
      },
    ]);
    claims = 1;
    expect((await h.json(1, 'deploy rte -T 20s', relay.via)).errors).toMatchObject([
      {
        reason: 'Timeout',
        message: expect.stringMatching(/Lease kube-system\/tasd-lock, .* to be renewed/) as unknown,
        hint,
      },
    ]);
  });

  test("is never taken from a stranger's Lease of the same name", async () => {
    await h.plant(object(LEASE.apiVersion, 'Lease', 'kube-system/tasd-lock'));
    expect((await h.json(1, 'deploy rte')).errors).toMatchObject([{ reason: 'NotOwned' }]);
    expect(await h.has(LOCK)).toBe(true);
  });
});

describe('faults', () => {
  test('429 is retried no sooner than Retry-After', async () => {
    const relay = await h.relay();
    const times: number[] = [];
    relay.handle = (exchange) =>
      exchange.path === '/version' && times.push(Date.now()) === 1
        ? exchange.answer(429, 'Too many requests', { 'retry-after': '2' })
        : exchange.forward();
    await h.ok('detect', relay.via);
    expect((times[1] ?? 0) - (times[0] ?? 0)).toBeGreaterThanOrEqual(2000);
  });

  test.each([false, true])('resets and passing 5xx are retried (HTTP/1.1: %s)', async (http1) => {
    const relay = await h.relay({ http1 });
    const faults = [500, 502, 0, 503, 504, 0];
    relay.handle = async (exchange) => {
      const fault = exchange.writes ? faults.shift() : undefined;
      if (fault === undefined) await exchange.forward();
      else if (fault === 0) exchange.reset();
      else exchange.answer(fault, '<html>Bad gateway</html>');
    };
    await h.ok('deploy rte --wait', relay.via);
    expect(faults).toEqual([]);
    await h.ok('diff rte');
  });

  test('throttling does not use up the attempts that a request has for server errors', async () => {
    await h.ok('deploy rte');
    const relay = await h.relay();
    const faults = [429, 429, 429, 429, 429, 500];
    relay.handle = async (exchange) => {
      const fault = exchange.path.endsWith('/events.k8s.io/v1') ? faults.shift() : undefined;
      if (fault) exchange.answer(fault, 'Busy');
      else await exchange.forward();
    };
    const { objects } = await h.json(0, 'remove rte', relay.via);
    expect([faults, objects.filter(({ action }) => action === 'kept')]).toEqual([[], []]);
  });

  const expired = { type: 'ERROR', object: { kind: 'Status', code: 410, reason: 'Expired' } };
  test.each<[string, (exchange: Exchange) => void]>([
    ['silence', (exchange) => exchange.stall()],
    ['a clean close', (exchange) => exchange.answer(200, '')],
    ['410 as a status', (exchange) => exchange.answer(410, expired.object)],
    ['410 as an event', (exchange) => exchange.answer(200, `${JSON.stringify(expired)}\n`)],
  ])('watches survive %s', async (_name, fault) => {
    await h.ok('deploy api');
    const relay = await h.relay();
    const hit = new Set<string | undefined>();
    relay.handle = (exchange) => {
      const [collection] = exchange.path.split('?');
      if (!exchange.watches || hit.has(collection)) return exchange.forward();
      hit.add(collection);
      fault(exchange);
      return undefined;
    };
    h.nodes.fate = () => 'hold';
    const running = h.tasd('deploy rte --wait', relay.via);
    await eventually(() => hit.size >= 3);
    h.nodes.fate = () => 'run';
    expect((await running).code).toBe(0);
  });

  test('a long wait lists the nodes once, however quiet their watch is', async () => {
    await h.ok('deploy api');
    const relay = await h.relay();
    const asked = { lists: 0, watches: 0 };
    relay.handle = (exchange) => {
      if (exchange.path.startsWith('/api/v1/nodes?')) {
        if (exchange.watches) asked.watches++;
        else if (asked.watches > 0) asked.lists++;
      }
      return exchange.forward();
    };
    h.nodes.fate = () => 'hold';
    const running = h.tasd('deploy rte --wait', relay.via);
    await eventually(() => asked.watches === 3, 'the third watch of the nodes', 45_000);
    h.nodes.fate = () => 'run';
    expect((await running).code).toBe(0);
    expect(asked.lists).toBe(0);
  });

  test('a server that accepts and never answers ends at the deadline', async () => {
    const relay = await h.relay();
    relay.handle = () => undefined;
    const { stderr } = await h.exits(1, 'deploy rte -T 2s', relay.via);
    expect(stderr).toMatch(
      /^Context: .*\nerror: Timed out after 2s waiting for the API server .* it did not answer\.\n {2}fix: .*\n$/,
    );
  });

  test('a server that was never reached is reported in one sentence', async () => {
    const server = `https://127.0.0.1:${await freePort()}`;
    const { errors } = await h.json(1, 'deploy', {
      env: { KUBECONFIG: h.cluster.plane.kubeconfigFor({ cluster: { server } }) },
    });
    expect(errors).toMatchObject([
      {
        reason: 'Unreachable',
        message: `Cannot reach the API server at ${server}: the connection was refused.`,
      },
    ]);
  });

  test('lists are paged, start over when the token expires, and requests in flight are bounded', async () => {
    await h.cluster.addWorkers(260, 3);
    const relay = await h.relay();
    let expiries = 1;
    relay.handle = (exchange) =>
      exchange.path.includes('continue=') && expiries-- > 0
        ? exchange.answer(410, expired.object)
        : exchange.forward();
    expect(await h.json(0, 'validate', relay.via)).toMatchObject({ checked: 263 });
    expect(relay.log.filter(({ path }) => path.startsWith('/api/v1/nodes?'))).toHaveLength(4);
    expect(relay.mostInFlight).toBeGreaterThan(8);
    expect(relay.mostInFlight).toBeLessThanOrEqual(32);

    // Of a list that is read ahead, only the first page stays in memory for the next reader.
    const api = h.cluster.api.with({ readsAhead: true });
    const [first, second] = await Promise.all([api.list(NODE), api.list(NODE)]);
    api.ahead.forget();
    expect([second.length, second.filter((node) => first.includes(node)).length]).toEqual([263, 250]);
  });

  test('a restart of the API server is outwaited, with the lock kept', async () => {
    const { running, release } = await waitingDeploy();
    await h.cluster.plane.restartApiServer();
    release();
    expect((await running).code).toBe(0);
    expect(await h.has(LOCK)).toBe(false);
  });
});
