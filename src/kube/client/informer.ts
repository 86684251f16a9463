import { backoff, sleep } from '../../base/time.js';
import { type Kind, type KubeObject, type Ref, refOf } from '../objects.js';
import type { Api, Query } from './api.js';
import { ApiError, hasCode } from './errors.js';

/** A live copy of some objects. The key is the name, or "namespace/name" if the store spans namespaces. */
export type Store<T> = ReadonlyMap<string, T>;

interface FollowOptions<T> extends Query<T> {
  /** Follow this object alone. */
  readonly name?: string;
  /** The object as it was just read or written, which saves the first list. */
  readonly seed?: T;
  /** Checks do not wait for this store to load, and the store stays empty if the objects cannot be read. */
  readonly optional?: boolean;
}

/** A store that several waits of one run read, and the informer that keeps it. */
interface Shared {
  readonly source: Informer;
  readonly store: Store<KubeObject>;
}

const TICK_MS = 500;
/** The shared stores of each run. The key is the run's `Discovery`, since all clients of one run have it in common. */
const SHARED = new WeakMap<object, Map<string, Shared>>();

/** Keeps stores current, by watch or else by polling, and runs a check whenever one changes. */
export class Informer {
  private readonly stop = new AbortController();
  private readonly api: Api;
  private loading = 0;
  private changed = false;
  private failure?: { error: unknown };
  private wake?: () => void;
  private readonly sources: Informer[] = [];
  private readonly readers = new Set<Informer>();

  constructor(api: Api) {
    this.api = api.until(this.stop.signal);
    this.api.signal.addEventListener('abort', () => this.wake?.());
  }

  follow<T extends KubeObject>(kind: Kind, following: FollowOptions<T>): Store<T> {
    const items = new Map<string, T>();
    this.sync(kind, following, items).catch((error: unknown) => {
      if (following.optional) return;
      this.failure ??= { error };
      this.notify();
    });
    return items;
  }

  /**
   * Like `follow`, but all waits that give the same `name` share one store.
   * Otherwise each pool's wait would hold its own copy of a cluster-wide list.
   */
  followShared<T extends KubeObject>(name: string, kind: Kind, following: FollowOptions<T>): Store<T> {
    const stores = SHARED.get(this.api.discovery) ?? new Map<string, Shared>();
    let shared = stores.get(name);
    if (!shared || shared.source.stop.signal.aborted) {
      const source = new Informer(this.api.with({ signal: new AbortController().signal }));
      shared = { source, store: source.follow(kind, following) };
      SHARED.set(this.api.discovery, stores.set(name, shared));
    }
    shared.source.readers.add(this);
    this.sources.push(shared.source);
    return shared.store as Store<T>;
  }

  /** The last contents of the shared store `name`, if a wait of this run has followed it. */
  static lastShared<T>(api: Api, name: string): Store<T> | undefined {
    return SHARED.get(api.discovery)?.get(name)?.store as Store<T> | undefined;
  }

  /** Follows one object, and returns a function that gives the object's present state. */
  followOne<T extends KubeObject>(subject: Ref | T, seed?: T): () => T | undefined {
    const { namespace, name, ...kind } = refOf(subject);
    const store = this.follow(kind, { namespace, name, seed });
    return () => store.get(name);
  }

  /**
   * Runs `check` until it returns something truthy.
   * It runs on every change, and also twice a second, for checks that depend on time.
   */
  async until<T>(check: () => T | undefined | false | Promise<T | undefined | false>): Promise<T> {
    for (;;) {
      this.api.signal.throwIfAborted();
      const informers = [this, ...this.sources];
      for (const { failure } of informers) if (failure) throw failure.error;
      this.changed = false;
      if (informers.every(({ loading }) => loading === 0)) {
        const started = performance.now();
        const pending = check();
        const cost = performance.now() - started;
        const result = await pending;
        if (result) return result;
        // A slow check gets a pause. Running it over all nodes for each node's event would take quadratic time.
        if (cost > 5) await sleep(Math.min(cost * 5, TICK_MS), this.api.signal);
      }
      await this.nextChange();
    }
  }

  close(): void {
    this.stop.abort();
    for (const source of this.sources)
      if (source.readers.delete(this) && source.readers.size === 0) source.close();
  }

  private notify(): void {
    this.changed = true;
    this.wake?.();
    for (const reader of this.readers) reader.notify();
  }

  private async nextChange(): Promise<void> {
    if (this.changed || this.api.signal.aborted) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.wake = resolve;
      timer = setTimeout(resolve, TICK_MS);
    });
    clearTimeout(timer);
  }

  private async sync<T extends KubeObject>(
    kind: Kind,
    following: FollowOptions<T>,
    items: Map<string, T>,
  ): Promise<never> {
    const { name, namespace, seed, optional } = following;
    const query = name ? { ...following, fields: `metadata.name=${name}` } : following;
    const keyOf = ({ metadata }: T) =>
      namespace || !metadata.namespace ? metadata.name : `${metadata.namespace}/${metadata.name}`;
    let version = seed?.metadata.resourceVersion;
    let loading = !seed && !optional;
    let watchable = true;
    let failures = 0;
    if (seed) items.set(keyOf(seed), seed);
    if (loading) this.loading++;

    for (;;) {
      if (!version) {
        const list = await this.list(kind, query);
        items.clear();
        for (const item of list.items) items.set(keyOf(item), item);
        version = watchable ? list.resourceVersion : undefined;
        if (loading) this.loading--;
        loading = false;
        this.notify();
        // This pause lets a check that the list already satisfies end before a watch is opened.
        await sleep(version ? 0 : this.api.pollMs, this.api.signal);
        if (!version) continue;
      }
      const [from, started] = [version, performance.now()];
      try {
        const whole = await this.api.watch(kind, query, from, ({ type, object }) => {
          version = object.metadata.resourceVersion;
          if (type === 'BOOKMARK') return;
          if (type === 'DELETED') items.delete(keyOf(object));
          else items.set(keyOf(object), object);
          this.notify();
        });
        // A watch that was cut off without any event may be behind a buffering proxy. A new list gets past that proxy.
        if (!whole && version === from) version = undefined;
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        // List again. That cures an expired version (410), and a lasting fault makes the list fail too.
        version = undefined;
        if (hasCode(error, 403, 405)) watchable = false;
      }
      failures = performance.now() - started < 1000 ? failures + 1 : 0;
      if (failures > 1) await sleep(backoff(failures), this.api.signal);
    }
  }

  /**
   * Lists the objects, or gets the named object if listing is forbidden. Without a resourceVersion, the caller polls.
   */
  private async list<T extends KubeObject>(
    kind: Kind,
    query: FollowOptions<T>,
  ): Promise<{ items: T[]; resourceVersion?: string }> {
    try {
      return await this.api.snapshot(kind, query);
    } catch (error) {
      if (hasCode(error, 404)) return { items: [] };
      if (!query.name || !hasCode(error, 403)) throw error;
      const object = await this.api.get<T>({ ...kind, namespace: query.namespace, name: query.name });
      return { items: object ? [object] : [] };
    }
  }
}
