import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { json } from 'node:stream/consumers';

interface Reply {
  readonly header: { revision: string };
  readonly kvs?: { key: string; mod_revision: string }[];
}

function under(folder: string): object {
  return { key: btoa(`${folder}/`), range_end: btoa(`${folder}0`) };
}

/** The API server's keys, like `/registry/pods/namespace/name`. One request tells what a list of each kind would. */
export class Etcd {
  private marked = '0';

  constructor(readonly url: string) {}

  async mark(): Promise<void> {
    this.marked = (await this.call('range', { key: btoa('/') })).header.revision;
  }

  /** The keys that were created since the mark. */
  async newKeys(): Promise<string[]> {
    return [...(await this.revisions({ min_create_revision: this.marked })).keys()];
  }

  /** When each key was last written. */
  async revisions(filter = {}): Promise<Map<string, string>> {
    const { kvs = [] } = await this.call('range', { ...under('/registry'), keys_only: true, ...filter });
    return new Map(kvs.map((each) => [atob(each.key), each.mod_revision]));
  }

  /** As when their time to live ends. */
  async expireEvents(): Promise<void> {
    await this.call('deleterange', under('/registry/events'));
  }

  private async call(verb: string, body: object): Promise<Reply> {
    const sent = request(`${this.url}/v3/kv/${verb}`, { method: 'POST' }).end(JSON.stringify(body));
    const [response] = (await once(sent, 'response')) as [IncomingMessage];
    const reply = await json(response);
    if (response.statusCode !== 200) throw new Error(`etcd refused a ${verb}: ${JSON.stringify(reply)}`);
    return reply as Reply;
  }
}
