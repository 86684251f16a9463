import { readFileSync } from 'node:fs';
import http from 'node:http';
import type { Duplex } from 'node:stream';
import tls from 'node:tls';

export type KubeletConfig = Record<string, unknown>;

/** Where the API server looks for the kubelets, and the certificate that it trusts there. */
export interface KubeletEndpoint {
  readonly kubeletSocket: string;
  readonly serving: tls.SecureContextOptions;
}

function recorded(name: string): KubeletConfig {
  const reply = readFileSync(new URL(`../data/configz-${name}.json`, import.meta.url), 'utf8');
  return (JSON.parse(reply) as { kubeletconfig: KubeletConfig }).kubeletconfig;
}

/** What a real kubelet answered, with and without the settings for alignment. */
export const ALIGNED = recorded('ready');
export const UNALIGNED = recorded('default');
/** A documentation address, which the API server hands to the socket below and never dials. */
export const NODE_ADDRESS = '192.0.2.1';

const FIRST_PORT = 20_000;

function podList(pods: object[]): object {
  return { kind: 'PodList', apiVersion: 'v1', metadata: {}, items: pods.length > 0 ? pods : null };
}

/** Answers /configz and /pods for every simulated node, telling them apart by port. */
export class Kubelets {
  /** A node without an entry has a stopped kubelet. */
  readonly configs = new Map<string, KubeletConfig>();
  delayMs = 0;
  /** Takes the connections that the API server makes to a Service, which come through the same socket. */
  toService?: (socket: Duplex) => void;
  private readonly names: string[] = [];
  private readonly tunnels = new Set<Duplex>();
  private readonly proxy = http.createServer();

  constructor(plane: KubeletEndpoint, podsOn: (node: string) => object[]) {
    const secureContext = tls.createSecureContext(plane.serving);
    const nodeAt = new WeakMap<Duplex, string | undefined>();
    const kubelet = http.createServer({ keepAliveTimeout: 0 }, (request, response) => {
      const node = nodeAt.get(request.socket) ?? '';
      const config = this.configs.get(node);
      const reply = request.url === '/pods' ? podList(podsOn(node)) : { kubeletconfig: config };
      setTimeout(() => {
        if (config) response.setHeader('content-type', 'application/json').end(JSON.stringify(reply));
        else request.socket.destroy();
      }, this.delayMs);
    });
    this.proxy.on('connect', ({ url = '' }, socket: Duplex) => {
      this.tunnels.add(socket.on('error', () => undefined).on('close', () => this.tunnels.delete(socket)));
      socket.write('HTTP/1.1 200 OK\r\n\r\n', () => {
        if (this.toService && !url.startsWith(`${NODE_ADDRESS}:`)) {
          this.toService(socket);
          return;
        }
        const secure = new tls.TLSSocket(socket, { isServer: true, secureContext });
        nodeAt.set(secure, this.names[Number(url.split(':')[1]) - FIRST_PORT]);
        kubelet.emit('connection', secure);
      });
    });
    this.proxy.listen(plane.kubeletSocket);
  }

  portOf(node: string): number {
    return FIRST_PORT + (this.names.includes(node) ? this.names.indexOf(node) : this.names.push(node) - 1);
  }

  close(): void {
    this.proxy.close();
    for (const socket of this.tunnels) socket.destroy();
  }
}
