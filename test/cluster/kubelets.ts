import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import type { Duplex } from 'node:stream';
import type { ControlPlane } from './control-plane.js';

export type KubeletConfig = Record<string, unknown>;

function recorded(name: string): KubeletConfig {
  const reply = readFileSync(new URL(`../data/configz-${name}.json`, import.meta.url), 'utf8');
  return (JSON.parse(reply) as { kubeletconfig: KubeletConfig }).kubeletconfig;
}

/** What a real kubelet answered, with and without the settings for alignment. */
export const ALIGNED = recorded('ready');
export const UNALIGNED = recorded('default');
/** A documentation address, which the API server hands to the socket below and never dials. */
export const NODE_ADDRESS = '192.0.2.1';

/** Answers /configz for every simulated node, telling them apart by port. */
export class Kubelets {
  /** A node without an entry has a stopped kubelet. */
  readonly configs = new Map<string, KubeletConfig>();
  delayMs = 0;
  private readonly names: string[] = [];
  private readonly tunnels = new Set<Duplex>();
  private readonly proxy = http.createServer();

  constructor(plane: ControlPlane) {
    const kubelet = https.createServer(plane.serving, (request, response) => {
      const config = this.configs.get(this.nameAt(request.headers.host));
      setTimeout(() => {
        if (config)
          response
            .setHeader('content-type', 'application/json')
            .end(JSON.stringify({ kubeletconfig: config }));
        else request.socket.destroy();
      }, this.delayMs);
    });
    kubelet.keepAliveTimeout = 0;
    this.proxy.on('connect', (_request, socket: Duplex) => {
      this.tunnels.add(socket.on('error', () => undefined).on('close', () => this.tunnels.delete(socket)));
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      kubelet.emit('connection', socket);
    });
    this.proxy.listen(plane.kubeletSocket);
  }

  portOf(node: string): number {
    return 20_000 + (this.names.includes(node) ? this.names.indexOf(node) : this.names.push(node) - 1);
  }

  close(): void {
    this.proxy.close();
    for (const socket of this.tunnels) socket.destroy();
  }

  private nameAt(authority = ''): string {
    return this.names[Number(authority.split(':')[1]) - 20_000] ?? '';
  }
}
