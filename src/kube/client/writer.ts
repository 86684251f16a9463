import { describe, type KubeObject } from '../objects.js';
import { Api, applyRequest, FIELD_MANAGER } from './api.js';
import { when } from './errors.js';
import type { Warrant } from './warrant.js';

export interface ApplyOptions {
  readonly force?: boolean;
  readonly patienceMs?: number;
}

export interface DeleteOptions {
  readonly propagation?: 'Background' | 'Foreground';
  /** Also refuse if the object changed since it was read. */
  readonly unchanged?: boolean;
  readonly gracePeriodSeconds?: number;
}

interface MergePatch {
  readonly metadata?: object;
  readonly [field: string]: unknown;
}

/** The client that can also write. The server refuses a write if the warrant's object is no longer as it was read. */
export class Writer extends Api {
  /** Server-side apply. The manifest may be in another API version than the object was read in. */
  async apply<T extends KubeObject>(
    { verb, object }: Warrant<'create' | 'update'>,
    manifest: T,
    { force, patienceMs }: ApplyOptions = {},
  ): Promise<T> {
    const { uid, resourceVersion } = object.metadata;
    return this.send({
      ...applyRequest(manifest, force, verb === 'update' ? { uid, resourceVersion } : undefined),
      ...(await this.address(verb, { ...object, apiVersion: manifest.apiVersion })),
      patienceMs,
      writes: true,
    });
  }

  /** Makes a new object, for a kind that is never updated. */
  async create<T extends KubeObject>({ object }: Warrant<'create', T>): Promise<T> {
    return this.send({
      method: 'POST',
      path: await this.pathOf(object, object.metadata.namespace),
      action: `create ${describe(object)}`,
      query: { fieldManager: FIELD_MANAGER },
      body: object,
      writes: true,
    });
  }

  /** A JSON merge patch. With `anyVersion` it is pinned only to the UID, for an object whose status keeps changing. */
  async patch<T extends KubeObject>(
    { object }: Warrant<'update', T>,
    patch: MergePatch,
    { anyVersion = false } = {},
  ): Promise<T> {
    const { uid, resourceVersion } = object.metadata;
    return this.send({
      method: 'PATCH',
      ...(await this.address('update', object)),
      contentType: 'application/merge-patch+json',
      query: { fieldManager: FIELD_MANAGER },
      body: { ...patch, metadata: { ...patch.metadata, ...(anyVersion ? { uid } : { resourceVersion }) } },
      writes: true,
    });
  }

  /** Deletes exactly this object, by its UID. Returns the object if it is still terminating. */
  async delete(
    { object }: Warrant<'delete'>,
    { propagation = 'Background', unchanged, gracePeriodSeconds }: DeleteOptions = {},
  ): Promise<KubeObject | undefined> {
    const { uid, resourceVersion } = object.metadata;
    const reply = await this.send<Partial<KubeObject>>({
      method: 'DELETE',
      ...(await this.address('delete', object)),
      body: {
        apiVersion: 'v1',
        kind: 'DeleteOptions',
        propagationPolicy: propagation,
        preconditions: { uid, resourceVersion: unchanged ? resourceVersion : undefined },
        gracePeriodSeconds,
      },
      writes: true,
    }).catch(when([404], undefined));
    return reply?.metadata?.deletionTimestamp ? (reply as KubeObject) : undefined;
  }

  /** Asks once for a pod's eviction, by its UID. The caller decides whether to ask again. */
  async evict({ object }: Warrant<'evict'>, gracePeriodSeconds?: number): Promise<void> {
    const { namespace, name, uid } = object.metadata;
    const { path, action } = await this.address('evict', object);
    await this.send({
      method: 'POST',
      path: `${path}/eviction`,
      action,
      body: {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name, namespace },
        deleteOptions: { gracePeriodSeconds, preconditions: { uid } },
      },
      writes: true,
      attempts: 1,
      callerRetries: true,
    });
  }
}
