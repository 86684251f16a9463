import net from 'node:net';
import { listen } from './processes.js';

export interface DelayLine {
  readonly port: number;
  close(): void;
}

/** Forwards TCP to a local port, half a round trip late in each direction. TLS passes through untouched. */
export async function startDelayLine(target: number, roundTripMs: number): Promise<DelayLine> {
  const sockets = new Set<net.Socket>();
  const forward = (from: net.Socket, to: net.Socket) => {
    const later = (act: () => void) => setTimeout(act, roundTripMs / 2);
    sockets.add(from.setNoDelay());
    from.on('data', (chunk) => later(() => to.write(chunk))).on('error', () => undefined);
    from.on('close', () => later(() => sockets.delete(from) && to.destroy()));
  };
  const server = net.createServer((client) => {
    const upstream = net.connect(target, '127.0.0.1');
    forward(client, upstream);
    forward(upstream, client);
  });
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  return { port: await listen(server), close };
}
