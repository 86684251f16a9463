import { Api, applyRequest } from '../../src/kube/client/api.js';
import type { HttpRequest } from '../../src/kube/client/connection.js';
import { when } from '../../src/kube/client/errors.js';
import { Writer } from '../../src/kube/client/writer.js';
import type { KubeObject } from '../../src/kube/objects.js';

/** The tests' own client. They play other users and tools, so they may send anything, and need no warrant. */
export class Admin extends Api {
  override send<T>(request: HttpRequest): Promise<T> {
    return super.send(request);
  }

  /** tasd's own client on the same connection, for a test that calls one of tasd's writing functions. */
  get writer(): Writer {
    return new Writer(this.connection, this.scope, this.pollMs);
  }

  /** Creates an object as tasd does, by a server-side apply that fails if the name is taken. */
  async create<T extends KubeObject>(object: T): Promise<T> {
    return this.send({ ...applyRequest(object), ...(await this.address('create', object)) });
  }

  /** A merge patch with tasd's field manager. */
  async patch(live: KubeObject, body: object): Promise<void> {
    const [contentType, query] = ['application/merge-patch+json', { fieldManager: 'tasd' }];
    await this.send({ method: 'PATCH', ...(await this.address('update', live)), contentType, query, body });
  }

  async delete(live: KubeObject): Promise<void> {
    const body = { propagationPolicy: 'Background', preconditions: { uid: live.metadata.uid } };
    await this.send({ method: 'DELETE', ...(await this.address('delete', live)), body }).catch(
      when([404], undefined),
    );
  }
}
