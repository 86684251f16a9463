import type { Item } from './state.js';

/** What is needed of the client in test/cluster. */
export interface Transport {
  /** A PATCH is a strategic merge. */
  send<T>(method: 'GET' | 'POST' | 'PATCH' | 'DELETE', path: string, body?: object): Promise<T>;
  find<T>(path: string): Promise<T | undefined>;
}

function collectionOf(apiVersion: string, kind: string, namespace?: string): string {
  const group = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  const plural = `${kind.toLowerCase().replace(/y$/, 'ie')}s`;
  return `${group}${namespace ? `/namespaces/${namespace}` : ''}/${plural}`;
}

function pathOf({ apiVersion, kind, metadata }: Item): string {
  return `${collectionOf(apiVersion, kind, metadata.namespace)}/${metadata.name}`;
}

function unlessMissing(error: unknown): void {
  if ((error as { code?: unknown }).code !== 404) throw error;
}

/** Reads and writes objects as someone other than tasd. An object that has gone meanwhile is no error. */
export class ObjectsApi {
  constructor(readonly transport: Transport) {}

  /** Leaves out the built-in roles. A kind that the server does not serve has no objects. */
  async list<T extends Item = Item>(apiVersion: string, kind: string): Promise<T[]> {
    const path = `${collectionOf(apiVersion, kind)}?labelSelector=!kubernetes.io/bootstrapping`;
    const list = await this.transport.find<{ items: T[] }>(path);
    return (list?.items ?? []).map((item) => ({ ...item, apiVersion, kind }));
  }

  async create<T extends Item>(item: T, query = 'fieldManager=someone'): Promise<void> {
    const collection = collectionOf(item.apiVersion, item.kind, item.metadata.namespace);
    await this.transport.send('POST', `${collection}?${query}`, item);
  }

  async merge(item: Item, patch: object, { manager = 'someone', subresource = '' } = {}): Promise<void> {
    const path = `${pathOf(item)}${subresource}?fieldManager=${manager}`;
    await this.transport.send('PATCH', path, patch).catch(unlessMissing);
  }

  async delete(item: Item): Promise<void> {
    const options = { propagationPolicy: 'Background', gracePeriodSeconds: 0 };
    await this.transport.send('DELETE', pathOf(item), options).catch(unlessMissing);
  }
}
