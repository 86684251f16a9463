import { groupBy } from '../../src/base/data.js';
import { tierOf } from '../../src/engine/plan/order.js';
import { readiness } from '../../src/engine/wait/readiness.js';
import { targetLoader } from '../../src/kube/auth/target.js';
import { Connection } from '../../src/kube/client/connection.js';
import { isWorkload } from '../../src/kube/kinds.js';
import type { KubeObject } from '../../src/kube/objects.js';
import { Admin } from '../cluster/admin.js';

const isReady = (live: KubeObject) => readiness(live).state === 'ready';

async function applyAndWait(api: Admin, object: KubeObject): Promise<void> {
  const { namespace, name } = object.metadata;
  const live = await api.send<KubeObject>({
    method: 'PATCH',
    path: await api.pathOf(object, namespace, name),
    action: 'apply',
    contentType: 'application/apply-patch+yaml',
    query: { fieldManager: 'floor' },
    body: object,
  });
  if (!isWorkload(live) || isReady(live)) return;
  await new Promise<void>((resolve, reject) => {
    const query = { namespace, fields: `metadata.name=${name}` };
    api
      .watch(live, query, live.metadata.resourceVersion ?? '', ({ type, object: now }) => {
        if (type === 'MODIFIED' && isReady(now)) resolve();
      })
      .then(() => reject(new Error(`${name} did not turn ready.`)), reject);
  });
}

/**
 * The least that any tool must do: a client that is already running connects, applies each tier of the objects
 * side by side, and watches the workloads. It takes no lock, checks nothing and records nothing.
 */
export async function applyBlindly(kubeconfig: string, objects: readonly KubeObject[]): Promise<void> {
  const connection = new Connection(await targetLoader({})({ kubeconfig }), {});
  const ended = new AbortController();
  const api = new Admin(connection, { signal: ended.signal }, 0);
  try {
    for (const tier of groupBy(objects, tierOf).values())
      await Promise.all(tier.map((object) => applyAndWait(api, object)));
  } finally {
    ended.abort();
    connection.close();
  }
}
