import { once } from 'node:events';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { toYaml } from '../../../src/base/yaml.js';
import { Credentials } from '../../../src/kube/auth/credentials.js';
import { loadTarget } from '../../../src/kube/auth/kubeconfig.js';
import { apiPathOf } from '../../../src/kube/client/discovery.js';
import { redact } from '../../../src/kube/client/redact.js';
import { Transport } from '../../../src/kube/client/transport.js';
import { jwt, startProvider } from '../../cluster/oidc-provider.js';
import { listen } from '../../cluster/processes.js';
import { scratch } from '../files.js';

const { file } = scratch();
const { signal } = new AbortController();

describe('an expired OIDC token', () => {
  const kubeconfig = (config: object) => ({
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { server: 'https://127.0.0.1:1' } }],
    users: [{ name: 'u', user: { 'auth-provider': { name: 'oidc', config } } }],
  });
  const credentials = async (path: string) => new Credentials(await loadTarget({ kubeconfig: path }, {}), {});
  const login = async (path: string) =>
    (await (await credentials(path)).current(signal)).headers.authorization;

  test.each([
    ['YAML', (value: object) => `# mine\n${toYaml(value)}`, false],
    ['JSON', (value: object) => JSON.stringify(value), true],
  ])('is refreshed once, and saved in a %s kubeconfig', async (format, write, clientInForm) => {
    const token = jwt(3600);
    const { config, state } = await startProvider({ idToken: () => token, clientInForm });
    const before = write(kubeconfig(config));
    const path = file(before);
    expect([await login(path), await login(path), state.refreshes]).toEqual([
      `Bearer ${token}`,
      `Bearer ${token}`,
      1,
    ]);
    const after = before.replace(config['id-token'], token).replace('refresh-0', 'refresh-1');
    expect(readFileSync(path, 'utf8').replaceAll('"', ''), format).toBe(after.replaceAll('"', ''));
  });

  test("is not refreshed while kubectl's lock file is there", async () => {
    const { config, state } = await startProvider();
    const path = file(kubeconfig(config));
    writeFileSync(`${path}.lock`, '');
    const loggingIn = login(path);
    await setTimeout(300);
    expect(state.refreshes).toBe(0);
    rmSync(`${path}.lock`);
    await loggingIn;
    expect([state.refreshes, existsSync(`${path}.lock`)]).toEqual([1, false]);
  });

  test('is refreshed again within a run, with the newest refresh token', async () => {
    const { config, state, ca } = await startProvider({ idToken: () => jwt(5) });
    const byFile = { 'idp-certificate-authority-data': undefined, 'idp-certificate-authority': file(ca) };
    const path = file(kubeconfig({ ...config, ...byFile }));
    const run = await credentials(path);
    await run.current(signal);
    await login(path);
    await run.current(signal);
    expect(state.refreshes).toBe(3);
  });

  test.each([
    [false, 'accepted'],
    [true, 'cannot be saved'],
  ])('that cannot be saved matters only if the provider rotates: %s', async (rotates, outcome) => {
    const path = file(kubeconfig((await startProvider({ rotates })).config));
    const run = await credentials(path);
    rmSync(path);
    expect(await run.current(signal).then(() => 'accepted', String)).toContain(outcome);
  });

  test.each([
    [{ 'refresh-token': 'used-up' }, /invalid_grant, invalid_client\.$/],
    [{ 'client-secret': 'wrong' }, /answered 401, invalid_client\.$/],
    [{ 'refresh-token': undefined }, /has no refresh-token/],
    [{ 'idp-certificate-authority-data': undefined }, /certificate/],
    [{ 'idp-issuer-url': 'http://127.0.0.1:1' }, /must be https/],
  ])('with %j says why it stays expired', async (change, cause) => {
    const { config } = await startProvider();
    await expect(login(file(kubeconfig({ ...config, ...change })))).rejects.toThrow(cause);
  });
});

test('a handshake that gets no answer ends by a timer that the process holds', async () => {
  const silent = net.createServer();
  const server = new URL(`https://127.0.0.1:${await listen(silent)}`);
  const transport = new Transport({ server, cluster: {} }, {});
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  onTestFinished(() => {
    vi.useRealTimers();
    transport.close();
    silent.close();
  });
  const sent = transport.send(
    { method: 'GET', path: '/', headers: {} },
    { headers: {}, expires: Infinity },
    signal,
  );
  await once(silent, 'connection');
  vi.advanceTimersByTime(10_000);
  await expect(sent).rejects.toMatchObject({ name: 'AbortError' });
}, 5000);

test('any API version gives a path that can be sent', () => {
  expect(apiPathOf('a b/%')).toBe('/apis/a%20b/%25');
});

test.each([
  ['Secret', 'denied: *** is weak (***)'],
  ['ConfigMap', `denied: hunter2 is weak (${btoa('hunter2')})`],
])("a policy's words about a %s", (kind, shown) => {
  const sent = { kind, data: { password: btoa('hunter2') } };
  expect(redact(`denied: hunter2 is weak (${btoa('hunter2')})`, sent)).toBe(shown);
});

test.each([
  ['123', 'denied: the pin 123 is weak, use pin=1234', 'denied: the pin *** is weak, use pin=1234'],
  ['a', 'the value "a" was refused', 'the value "***" was refused'],
  ['ab\n', 'got ab, or "ab\\n"', 'got ***, or "***"'],
  ['$(', 'got x$(y', 'got x***y'],
  ['*', 'got * (Kg==)', 'got *** (***)'],
  ['', 'it is empty', 'it is empty'],
])("a Secret's short value %j is masked", (value, said, shown) => {
  expect(redact(said, { kind: 'Secret', data: { pin: btoa(value) } })).toBe(shown);
});
