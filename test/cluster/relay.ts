import http2 from 'node:http2';
import https from 'node:https';
import type { Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import type { ControlPlane } from './control-plane.js';
import { listen } from './processes.js';

/** One request on its way to the real API server. */
export interface Exchange {
  readonly method: string;
  /** With its query, and without the relay's prefix. */
  readonly path: string;
  readonly headers: http2.IncomingHttpHeaders;
  readonly body: string;
  /** Whether it would change the cluster. Dry runs and access reviews do not. */
  readonly writes: boolean;
  readonly watches: boolean;
  /** Sends it on. The reply reaches the client unless `lose` is set, which cuts the stream instead. */
  forward(options?: { lose?: boolean; headers?: Record<string, string | string[]> }): Promise<void>;
  answer(status: number, body: string | object, headers?: Record<string, string>): void;
  /** Begins a reply and never ends it. */
  stall(): void;
  /** Breaks the whole connection. */
  reset(): void;
}

/** Stands between tasd and the API server, to record requests and to cause faults that the server cannot. */
export class Relay {
  handle: (exchange: Exchange) => unknown = (exchange) => exchange.forward();
  readonly log: Exchange[] = [];
  connections = 0;
  mostInFlight = 0;
  url = '';
  kubeconfig = '';
  private inFlight = 0;
  private readonly sockets = new Set<Socket>();
  private readonly server: http2.Http2SecureServer | https.Server;
  private session?: http2.ClientHttp2Session;

  private constructor(
    private readonly plane: ControlPlane,
    private readonly prefix: string,
    http1: boolean,
  ) {
    const receive = (request: unknown, response: unknown) => {
      this.receive(request as http2.Http2ServerRequest, response as http2.Http2ServerResponse).catch(
        () => undefined,
      );
    };
    this.server = http1
      ? https.createServer(plane.serving, receive)
      : http2.createSecureServer(plane.serving, receive);
    this.server.on('connection', (socket: Socket) => {
      this.connections++;
      this.sockets.add(socket.setNoDelay().on('close', () => this.sockets.delete(socket)));
    });
  }

  static async start(plane: ControlPlane, { prefix = '', http1 = false } = {}): Promise<Relay> {
    const relay = new Relay(plane, prefix, http1);
    relay.url = `https://127.0.0.1:${await listen(relay.server)}${prefix}`;
    relay.kubeconfig = plane.kubeconfigFor({ cluster: { server: relay.url } });
    return relay;
  }

  /** The writes so far, less those of the lock. */
  get writes(): Exchange[] {
    return this.log.filter(({ writes, path }) => writes && !path.includes('/leases/'));
  }

  close(): void {
    this.server.close();
    this.session?.destroy();
    for (const socket of this.sockets) socket.destroy();
  }

  /** The API server closes a connection on which it has answered 401. */
  private get upstream(): http2.ClientHttp2Session {
    if (this.session?.closed !== false || this.session.destroyed) {
      this.session = http2
        .connect(this.plane.server, { ca: this.plane.ca.cert })
        .on('error', () => undefined);
    }
    return this.session;
  }

  private async receive(
    request: http2.Http2ServerRequest,
    response: http2.Http2ServerResponse,
  ): Promise<void> {
    const { method, headers } = request;
    const body = (await buffer(request)).toString();
    const path = request.url.startsWith(this.prefix)
      ? request.url.slice(this.prefix.length)
      : '/outside-the-prefix';
    const watches = path.includes('watch=true');
    if (!watches) {
      this.mostInFlight = Math.max(this.mostInFlight, ++this.inFlight);
      response.on('close', () => this.inFlight--);
    }
    const exchange: Exchange = {
      method,
      path,
      headers,
      body,
      watches,
      writes: method !== 'GET' && !/dryRun=|accessreviews/.test(path),
      answer(status, reply, more) {
        response.writeHead(status, more).end(typeof reply === 'string' ? reply : JSON.stringify(reply));
      },
      stall: () => response.writeHead(200).write('\n'),
      reset: () => {
        for (const socket of this.sockets) socket.resetAndDestroy();
      },
      forward: ({ lose, headers: more } = {}) =>
        new Promise((resolve) => {
          const passed = Object.entries(headers).filter(([name]) => !/^(:|host$|connection$)/.test(name));
          const stream = this.upstream.request(
            { ...Object.fromEntries(passed), ':method': method, ':path': path },
            { endStream: !body },
          );
          if (body) stream.end(body);
          if (watches) response.on('close', () => stream.destroy());
          stream.on('error', () => response.destroy()).on('close', resolve);
          stream.on('response', ({ ':status': status = 502, ...reply }) => {
            if (lose || request.socket.destroyed) {
              stream.destroy();
              response.destroy();
              return;
            }
            stream.pipe(
              response.writeHead(status, { ...Object.fromEntries(Object.entries(reply)), ...more }),
            );
          });
        }),
    };
    this.log.push(exchange);
    await this.handle(exchange);
  }
}
