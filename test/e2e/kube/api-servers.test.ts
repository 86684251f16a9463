import { noop, range } from 'es-toolkit';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { LEASE, NAMESPACE } from '../../../src/kube/kinds.js';
import { changes, Harness, RTE, RTE_NAMESPACE } from '../harness.js';

const h = new Harness({ workers: 1 });

test('an aggregated API that lists nulls does not stop a removal', async () => {
  await h.ok('deploy rte');
  const relay = await h.relay();
  const lists: Record<string, object> = {
    '/apis/node.k8s.io/v1': { resources: [{ name: 'things', kind: 'Thing', namespaced: true, verbs: null }] },
    '/apis/storage.k8s.io/v1': { resources: null },
  };
  relay.handle = (exchange) => {
    const list = lists[exchange.path];
    if (list) exchange.answer(200, list);
    else void exchange.forward();
  };
  expect(changes(await h.json(0, 'remove rte', relay.via))).toContain(`deleted Namespace ${RTE_NAMESPACE}`);
  expect(relay.log.filter(({ path }) => path in lists)).not.toEqual([]);
});

test('a request does not wait behind more watches than one connection carries', async () => {
  const stop = new AbortController();
  const api = h.api.until(stop.signal);
  const { resourceVersion = '' } = await api.snapshot(LEASE, {});
  let ended = 0;
  const watches = range(250).map(() => api.watch(LEASE, {}, resourceVersion, noop).then(() => ended++, noop));
  await api.get({ ...NAMESPACE, name: 'default' });
  await api.get({ ...NAMESPACE, name: 'kube-system' });
  const endedBefore = ended;
  stop.abort();
  await Promise.all(watches);
  expect(endedBefore).toBe(0);
});

test.each([{ 'content-type': 'text/html' }, undefined])(
  'a login page is named at once (%j)',
  async (headers) => {
    const relay = await h.relay();
    relay.handle = (exchange) => exchange.answer(200, '<!DOCTYPE html><title>Sign in</title>', headers);
    const { errors } = await h.json(1, 'deploy rte -T 20s', relay.via);
    expect(errors).toMatchObject([{ reason: 'NotAnApiServer' }]);
  },
);

describe('a redirect', () => {
  test('on the same address is followed, for writes too', async () => {
    const relay = await h.relay();
    relay.handle = (exchange) =>
      exchange.path.includes('moved=1')
        ? exchange.forward()
        : exchange.answer(307, '', {
            location: `${exchange.path}${exchange.path.includes('?') ? '&' : '?'}moved=1`,
          });
    await h.ok('deploy rte', relay.via);
    expect(await h.has(RTE)).toBe(true);
  });

  test('to another address is followed without credentials', async () => {
    const [relay, other] = [await h.relay(), await h.relay()];
    relay.handle = (exchange) => exchange.answer(302, '', { location: other.url + exchange.path });
    await h.exits(1, 'history --as someone', relay.via);
    expect(other.log).not.toEqual([]);
    expect(JSON.stringify(other.log.map(({ headers }) => headers))).not.toMatch(/authorization|impersonate/);
  });

  test.each([
    ['that never ends', 307, 'more than 10 times'],
    ['that would turn a write into a read', 302, 'would drop the'],
  ])('%s is refused', async (_name, status, words) => {
    const relay = await h.relay();
    relay.handle = (exchange) =>
      exchange.writes ? exchange.answer(status, '', { location: exchange.path }) : exchange.forward();
    expect((await h.exits(1, 'deploy rte', relay.via)).stderr).toContain(words);
  });
});

test('a warning is read as UTF-8', async () => {
  const relay = await h.relay();
  const warning = Buffer.from('299 - "größer als 日本"').toString('latin1');
  relay.handle = (exchange) => exchange.forward({ headers: { warning } });
  expect((await h.ok('history', relay.via)).stderr).toContain('größer als 日本');
});

test("--as keeps the kubeconfig's groups, UID and extras", async () => {
  const relay = await h.relay();
  const { plane } = h.cluster;
  const user = {
    token: plane.tokens.admin,
    as: 'first',
    'as-groups': ['system:masters'],
    'as-uid': '7',
    'as-user-extra': { scope: ['a'] },
  };
  await h.ok('history --as second', {
    env: { KUBECONFIG: plane.kubeconfigFor({ cluster: { server: relay.url }, user }) },
  });
  expect(relay.log[0]?.headers).toMatchObject({
    'impersonate-user': 'second',
    'impersonate-uid': '7',
    'impersonate-extra-scope': 'a',
  });
});

test('of a repeated key in a kubeconfig, the last counts', async () => {
  const { plane } = h.cluster;
  const text = readFileSync(plane.kubeconfig, 'utf8').replace(
    '"server":',
    '"server":"https://127.0.0.1:1","server":',
  );
  expect(text).toContain('127.0.0.1:1"');
  await h.ok('detect', { env: { KUBECONFIG: h.file(text) } });
});
