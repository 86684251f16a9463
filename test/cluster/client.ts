import { once } from 'node:events';
import http2 from 'node:http2';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Resource } from './models.js';

export interface Endpoint {
  readonly server: string;
  readonly ca: { readonly cert: string };
}

export class StatusError extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, code: number): boolean {
  return error instanceof StatusError && error.code === code;
}

const RELIST_MS = 100;
const IDLE_MS = 60_000;

/** The simulated programs' client: JSON over one HTTP/2 connection, with no retries. */
export class Client {
  private readonly closing = new AbortController();
  private readonly sessions = new Set<http2.ClientHttp2Session>();
  private readonly limit = pLimit(64);
  private latest?: http2.ClientHttp2Session;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly token: string,
  ) {}

  /** A PATCH is a strategic merge. */
  send<T>(method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE', path: string, body?: object): Promise<T> {
    return this.limit(async () => JSON.parse(await text(await this.open(method, path, body))) as T);
  }

  /** Undefined if there is no such object. */
  find<T>(path: string): Promise<T | undefined> {
    return this.send<T>('GET', path).catch((error: unknown) => {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    });
  }

  /** A live copy of a collection, keyed by "namespace/name" or by name. It is empty while the kind is not served. */
  follow<T extends Resource>(path: string, changed: () => void): ReadonlyMap<string, T> {
    const store = new Map<string, T>();
    const sync = async () => {
      while (!this.closing.signal.aborted) {
        await this.listAndWatch(path, store, changed).catch((error: unknown) => {
          if (hasStatus(error, 404)) store.clear();
        });
        await sleep(RELIST_MS, undefined, { ref: false });
      }
    };
    void sync();
    return store;
  }

  close(): void {
    this.closing.abort();
    for (const session of this.sessions) session.destroy();
  }

  private async listAndWatch<T extends Resource>(path: string, store: Map<string, T>, changed: () => void) {
    const keyOf = ({ metadata }: T) => [metadata.namespace, metadata.name].filter(Boolean).join('/');
    const list = await this.send<Resource & { items: T[] }>('GET', path);
    // The items of a list do not say what they are.
    const type = { apiVersion: list.apiVersion, kind: list.kind.replace(/List$/, '') };
    store.clear();
    for (const item of list.items) store.set(keyOf(item), { ...item, ...type });
    changed();

    const from = list.metadata.resourceVersion ?? '';
    const input = await this.open('GET', `${path}?watch=true&resourceVersion=${from}`);
    const lines = createInterface({ input });
    input.on('close', () => lines.close());
    try {
      for await (const line of lines) {
        const event = JSON.parse(line) as { type: string; object: T };
        if (event.type === 'ERROR') return;
        if (event.type === 'DELETED') store.delete(keyOf(event.object));
        else store.set(keyOf(event.object), event.object);
        changed();
      }
    } finally {
      input.destroy();
    }
  }

  private async open(method: string, path: string, body?: object): Promise<http2.ClientHttp2Stream> {
    const headers = {
      ':method': method,
      ':path': path,
      authorization: `Bearer ${this.token}`,
      'content-type': method === 'PATCH' ? 'application/strategic-merge-patch+json' : 'application/json',
    };
    const stream = this.session.request(headers, { endStream: !body }).on('error', () => undefined);
    if (body) stream.end(JSON.stringify(body));
    const [reply] = (await Promise.race([once(stream, 'response'), once(stream, 'close')])) as [
      http2.IncomingHttpStatusHeader?,
    ];
    const code = reply?.[':status'];
    if (!code) throw new Error(`${method} ${path} got no answer.`);
    if (code >= 300) throw new StatusError(code, `${method} ${path}: ${await text(stream)}`);
    return stream;
  }

  private get session(): http2.ClientHttp2Session {
    this.closing.signal.throwIfAborted();
    if (this.latest && !this.latest.closed && !this.latest.destroyed) return this.latest;
    const session = http2.connect(this.endpoint.server, { ca: this.endpoint.ca.cert });
    session.on('error', () => undefined).on('close', () => this.sessions.delete(session));
    session.setTimeout(IDLE_MS, () => session.close());
    this.sessions.add(session);
    return (this.latest = session);
  }
}
