import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import net from 'node:net';
import { failure } from '../../base/errors.js';
import type { Environment, KubeContext } from './kubeconfig.js';
import { trustedRoots } from './roots.js';

export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

export function portOf(url: URL): number {
  return Number(url.port) || (url.protocol === 'https:' ? 443 : url.protocol === 'http:' ? 80 : 1080);
}

function inRange(host: string, range: string): boolean {
  const [address = '', bits] = range.split('/');
  if (!net.isIP(host) || net.isIP(host) !== net.isIP(address)) return false;
  const [family, width] = net.isIPv6(host) ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  const prefix = Number(bits ?? width);
  if (!Number.isInteger(prefix) || prefix < 0 || prefix > width) return false;
  const list = new net.BlockList();
  list.addSubnet(address, prefix, family);
  return list.check(host, family);
}

/**
 * Whether one NO_PROXY entry covers the server.
 * As in Go, an entry is an address, a CIDR range or a domain, with an optional port.
 */
function exempts(entry: string, server: URL): boolean {
  const host = hostOf(server);
  if (entry === '*' || inRange(host, entry)) return true;
  const [, name = '', port] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(entry.replace(/^\*\./, '.')) ?? [];
  if (!name || (port && Number(port) !== portOf(server))) return false;
  return host === name || (!net.isIP(host) && host.endsWith(name.startsWith('.') ? name : `.${name}`));
}

/**
 * The proxy that kubectl would use: the kubeconfig's `proxy-url`, or else the proxy from the environment.
 * The environment's proxy is never used for a loopback address.
 */
export function proxyFor(
  { server, cluster }: Pick<KubeContext, 'server' | 'cluster'>,
  env: Environment,
): URL | undefined {
  const variable = (name: string) => env[name] || env[name.toLowerCase()];
  const exempt = () =>
    `localhost,127.0.0.0/8,::1,${variable('NO_PROXY') ?? ''}`
      .split(',')
      .some((entry) => exempts(entry.trim().toLowerCase(), server));
  const proxy = cluster['proxy-url'] || variable(server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  if (!proxy || (!cluster['proxy-url'] && exempt())) return undefined;
  const url = proxy.includes('://') ? proxy : `http://${proxy}`;
  if (URL.canParse(url) && /^(https?|socks5h?):/.test(url)) return new URL(url);
  throw failure(
    'BadProxy',
    'The proxy address is not an http, https or socks5 URL.',
    'Correct proxy-url or HTTPS_PROXY.',
  );
}

/** A socket to `server` through the proxy. */
export async function tunnel(
  proxy: URL,
  server: URL,
  env: Environment,
  signal: AbortSignal,
): Promise<net.Socket> {
  const [userId, password] = [decodeURIComponent(proxy.username), decodeURIComponent(proxy.password)];
  const address = { host: hostOf(proxy), port: portOf(proxy) };
  if (proxy.protocol.startsWith('socks')) {
    const { SocksClient } = (await import('socks')).default;
    const { socket } = await SocksClient.createConnection({
      command: 'connect',
      timeout: 10_000,
      proxy: { ...address, type: 5, userId, password },
      destination: { host: hostOf(server), port: portOf(server) },
    });
    return socket;
  }
  const { request } = await (proxy.protocol === 'https:' ? import('node:https') : import('node:http'));
  const authority = `${server.hostname}:${portOf(server)}`;
  const login = userId
    ? { 'proxy-authorization': `Basic ${Buffer.from(`${userId}:${password}`).toString('base64')}` }
    : {};
  const connect = request({
    ...address,
    method: 'CONNECT',
    path: authority,
    headers: { host: authority, ...login },
    ca: trustedRoots(env),
    signal,
  });
  const [{ statusCode = 0 }, socket] = (await once(connect.end(), 'connect')) as [
    IncomingMessage,
    net.Socket,
  ];
  if (statusCode === 200) return socket;
  socket.destroy();
  const message = `The proxy ${proxy.host} answered ${statusCode} for ${authority}`;
  if (statusCode >= 500) throw new Error(message);
  throw failure('BadProxy', `${message}.`, "Check the proxy's credentials, or add the server to NO_PROXY.");
}
