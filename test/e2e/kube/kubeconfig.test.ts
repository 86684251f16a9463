import { mkdirSync, readFileSync } from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { lockRef } from '../../../src/engine/state/lock.js';
import { loadTarget } from '../../../src/kube/auth/kubeconfig.js';
import { Api } from '../../../src/kube/client/api.js';
import { Connection } from '../../../src/kube/client/connection.js';
import { adminCertificate, authority, SERVER_NAME } from '../../cluster/certificates.js';
import { startProvider } from '../../cluster/oidc-provider.js';
import { listen } from '../../cluster/processes.js';
import { EXPIRY, Harness } from '../harness.js';

const h = new Harness({ workers: 1 });
/** Needs an authorised user. */
const PROBE = 'detect --control-plane';

const plane = () => h.cluster.plane;
const using = (parts: Parameters<ReturnType<typeof plane>['kubeconfigFor']>[0], env = {}) => ({
  env: { KUBECONFIG: plane().kubeconfigFor(parts), ...env },
});

describe('files', () => {
  test('merge with the first winning, skipping missing ones, with paths relative to each', async () => {
    mkdirSync(`${plane().directory}/nested`);
    plane().file('nested/token', `${plane().tokens.admin}\n`);
    const first = plane().file('first', {
      'current-context': 'one',
      contexts: [{ name: 'one', context: { cluster: 'c', user: 'u' } }],
      clusters: [{ name: 'c', cluster: { server: plane().server, 'certificate-authority': 'ca.crt' } }],
    });
    const second = plane().file('nested/second', {
      'current-context': 'two',
      contexts: [
        { name: 'one', context: { cluster: 'none' } },
        { name: 'two', context: { cluster: 'c', user: 'u' } },
      ],
      clusters: [{ name: 'c', cluster: { server: 'https://127.0.0.1:1' } }],
      users: [
        { name: 'u', user: { tokenFile: 'token' } },
        { name: 'u', user: { token: 'wrong' } },
      ],
    });
    const env = { KUBECONFIG: ['/missing', first, '', first, second].join(':') };
    expect((await h.ok(PROBE, { env })).stderr).toContain('Context: one');
    expect((await h.ok(`--context two ${PROBE}`, { env })).stderr).toContain('Context: two');
    expect((await h.exits(2, `${PROBE} --context twoo`, { env })).stderr).toContain('Did you mean "two"?');
    await h.exits(2, `${PROBE} --kubeconfig /missing`, { env });
  });

  test('default to ~/.kube/config only when KUBECONFIG is unset', async () => {
    mkdirSync(`${plane().directory}/home/.kube`, { recursive: true });
    plane().file('home/.kube/config', readFileSync(plane().kubeconfig));
    const HOME = `${plane().directory}/home`;
    await h.ok(PROBE, { env: { HOME, KUBECONFIG: '' } });
    expect((await h.exits(2, PROBE, { env: { HOME, KUBECONFIG: '/missing' } })).stderr).toMatch(
      /^error: No kubeconfig was found/,
    );
  });

  test("give way to the pod's service account when there is none", async () => {
    mkdirSync(`${plane().directory}/account`);
    plane().file('account/token', plane().tokens.admin);
    plane().file('account/ca.crt', plane().ca.cert);
    const env = {
      HOME: '/nonexistent',
      KUBERNETES_SERVICE_HOST: '127.0.0.1',
      KUBERNETES_SERVICE_PORT: new URL(plane().server).port,
    };
    const ignore = () => undefined;
    const connection = new Connection(await loadTarget({}, env, `${plane().directory}/account`), env, {
      warning: ignore,
      retry: ignore,
      request: ignore,
    });
    onTestFinished(() => connection.close());
    expect(
      await new Api(connection, { signal: AbortSignal.timeout(30_000) }, 100).list({
        apiVersion: 'v1',
        kind: 'Node',
      }),
    ).toHaveLength(1);
  });
});

describe('credentials', () => {
  function plugin(name: string, ...statuses: object[]) {
    const log = plane().file(`${name}.log`, '');
    const script = `const fs = require('fs'); const runs = fs.readFileSync('${log}', 'utf8').split('\\n').length - 1;
      fs.appendFileSync('${log}', process.env.KUBERNETES_EXEC_INFO + '\\n'); console.error(process.env.PROMPT);
      console.log(JSON.stringify({ status: ${JSON.stringify(statuses)}[runs] }));`;
    plane().file(`${name}.cjs`, `#!${process.execPath}\n${script}`, 0o755);
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: `./${name}.cjs`,
      env: [{ name: 'PROMPT', value: 'Touch your key' }],
      provideClusterInfo: true,
    };
    return {
      options: using({ user: { exec } }),
      runs: () =>
        readFileSync(log, 'utf8')
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line) as unknown),
    };
  }

  test('an exec plugin runs once, is told about the cluster, and keeps its prompts', async () => {
    const { options, runs } = plugin('once', { token: plane().tokens.admin });
    expect((await h.ok('deploy rte', options)).stderr).toContain('Touch your key');
    expect(runs()).toMatchObject([
      { kind: 'ExecCredential', spec: { interactive: false, cluster: { server: plane().server } } },
    ]);
  });

  test('an exec plugin runs again on 401, and may give a certificate', async () => {
    const { cert, key } = adminCertificate(plane().ca);
    const { options, runs } = plugin(
      'twice',
      { token: 'expired' },
      { clientCertificateData: cert, clientKeyData: key },
    );
    await h.ok('deploy rte', options);
    expect(runs()).toHaveLength(2);
  });

  test('after a renewal has failed, the plugin is asked again so that the lock is released', async () => {
    const { admin: token } = plane().tokens;
    const expirationTimestamp = new Date(Date.now() + 4000).toISOString();
    const { options } = plugin('flaky', { token, expirationTimestamp }, {}, { token });
    h.nodes.fate = () => 'hold';
    const { warnings } = await h.json(1, `deploy rte --wait -T ${EXPIRY}`, options);
    expect([warnings, await h.has(lockRef())]).toEqual([[], false]);
  });

  test('a missing exec plugin is reported with its install hint', async () => {
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: 'no-such-plugin',
      installHint: 'Get it from the admin.',
    };
    expect((await h.json(1, 'deploy', using({ user: { exec } }))).errors).toMatchObject([
      { reason: 'BadCredentials', hint: exec.installHint },
    ]);
  });

  test('client certificates work inline and as files', async () => {
    const { cert, key } = adminCertificate(plane().ca);
    await h.ok(
      PROBE,
      using({ user: { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) } }),
    );
    await h.ok(
      PROBE,
      using({
        user: {
          'client-certificate': plane().file('me.crt', cert),
          'client-key': plane().file('me.key', key),
        },
      }),
    );
  });

  test("an OIDC provider's ID token is sent while it is valid", async () => {
    const token = [{}, { exp: Date.now() }, 'signature']
      .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
      .join('.');
    const relay = await h.relay();
    await h.exits(
      1,
      PROBE,
      using({
        cluster: { server: relay.url },
        user: { 'auth-provider': { name: 'oidc', config: { 'id-token': token } } },
      }),
    );
    expect(relay.log[0]?.headers.authorization).toBe(`Bearer ${token}`);
  });

  test('an expired ID token is refreshed', async () => {
    const { config } = await startProvider({ idToken: () => plane().tokens.admin });
    await h.ok(PROBE, using({ user: { 'auth-provider': { name: 'oidc', config } } }));
  });

  test('impersonation is honoured', async () => {
    const user = { token: plane().tokens.admin, as: 'guest' };
    expect((await h.exits(1, PROBE, using({ user }))).stderr).toContain('User "guest" cannot list');
    await h.ok(
      PROBE,
      using({
        user: {
          ...user,
          'as-groups': ['other', 'system:masters'],
          'as-uid': '7',
          'as-user-extra': { 'tasd.test/scope': ['a'] },
        },
      }),
    );
  });

  test('never appear in the output, at any verbosity', async () => {
    const secret = 'very-secret-token';
    const outcomes = [
      await h.ok('deploy rte -v 10 -o json'),
      await h.exits(1, 'deploy rte -v 10', using({ user: { token: secret } })),
      await h.exits(1, 'deploy rte -v 10', using({ user: { token: `${secret}\u0001` } })),
      await h.exits(2, 'deploy rte -v 10', using({ user: { token: [secret], 'as-groups': secret } })),
      await h.exits(2, 'deploy rte -v 10', {
        env: { KUBECONFIG: plane().file('broken', `users:\n- user: {token: ${secret}\n x`) },
      }),
      await h.exits(1, 'deploy rte -v 10', plugin('garbled', { tokn: secret }).options),
    ];
    expect(JSON.stringify(outcomes)).not.toMatch(new RegExp(`${secret}|${plane().tokens.admin}`));
  });
});

test("the server's refusal of a Secret names the key and not the value", async () => {
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'login', namespace: 'default' } };
  for (const [key, value, fields] of [
    ['pin', '73914628', { stringData: { pin: 73914628 } }],
    ['config.json', 'zq', { stringData: { 'config.json': { password: 'zq' }, other: ['zq'] } }],
    ['data', 'zq', { data: 'zq' }],
    [
      'dockerconfigjson',
      "'z'",
      { type: 'kubernetes.io/dockerconfigjson', stringData: { '.dockerconfigjson': 'zq' } },
    ],
  ] as const) {
    const { errors } = await h.json(1, `diff api --extra ${h.file({ ...secret, ...fields })}`);
    expect(errors[0]?.message).toContain(key);
    expect(JSON.stringify(errors)).not.toContain(value);
  }
});

describe('the route to the server', () => {
  /** Tunnels whatever it is asked for to the local API server. */
  async function startProxy() {
    const asked: string[] = [];
    const server = http.createServer().on('connect', (request: http.IncomingMessage, socket: net.Socket) => {
      asked.push(`${request.url ?? ''} ${request.headers['proxy-authorization'] ?? ''}`.trim());
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      splice(socket);
    });
    onTestFinished(() => void server.close());
    return { asked, address: `127.0.0.1:${await listen(server)}` };
  }

  function splice(socket: net.Socket): void {
    const upstream = net.connect(Number(new URL(plane().server).port), '127.0.0.1');
    socket
      .on('error', () => upstream.destroy())
      .pipe(upstream.on('error', () => socket.destroy()))
      .pipe(socket);
  }

  test('checks the certificate, against tls-server-name if there is one', async () => {
    await h.ok(PROBE, using({ cluster: { 'tls-server-name': SERVER_NAME } }));
    for (const cluster of [
      { 'tls-server-name': 'other.tasd.test' },
      { 'certificate-authority-data': btoa(authority().cert) },
    ]) {
      expect((await h.json(1, PROBE, using({ cluster }))).errors).toMatchObject([
        { reason: 'BadCertificate' },
      ]);
    }
    await h.ok(
      PROBE,
      using({ cluster: { 'certificate-authority-data': undefined, 'insecure-skip-tls-verify': true } }),
    );
  });

  test.each(['SSL_CERT_FILE', 'NODE_EXTRA_CA_CERTS'])(
    'trusts %s only if the kubeconfig has no CA',
    async (name) => {
      const env = { [name]: plane().file('roots.crt', plane().ca.cert) };
      await h.ok(PROBE, using({ cluster: { 'certificate-authority-data': undefined } }, env));
      await h.exits(
        1,
        PROBE,
        using({ cluster: { 'certificate-authority-data': btoa(authority().cert) } }, env),
      );
    },
  );

  test('keeps a path prefix', async () => {
    await h.ok('deploy rte --wait', (await h.relay({ prefix: '/k8s/clusters/one' })).via);
  });

  test('goes through proxy-url or HTTPS_PROXY, which loopback is exempt from', async () => {
    const { asked, address } = await startProxy();
    await h.ok(PROBE, using({}, { HTTPS_PROXY: `http://${address}` }));
    await h.ok(
      PROBE,
      using(
        { cluster: { server: `https://${SERVER_NAME}` } },
        { https_proxy: address, NO_PROXY: 'other.test' },
      ),
    );
    await h.ok(PROBE, using({ cluster: { 'proxy-url': `http://me:pass@${address}` } }, { NO_PROXY: '*' }));
    expect(asked).toEqual([`${SERVER_NAME}:443`, `${new URL(plane().server).host} Basic ${btoa('me:pass')}`]);
  });

  test('goes through a SOCKS5 proxy', async () => {
    const server = net.createServer((socket) => {
      socket.once('data', () => {
        socket.write(Buffer.from([5, 0]));
        socket.once('data', () => {
          socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
          splice(socket);
        });
      });
    });
    onTestFinished(() => void server.close());
    await h.ok(
      PROBE,
      using({
        cluster: {
          server: `https://${SERVER_NAME}`,
          'proxy-url': `socks5://127.0.0.1:${await listen(server)}`,
        },
      }),
    );
  });
});
