import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { canonical } from '../../../src/base/data.js';
import { readInventory } from '../../../src/engine/state/inventory.js';
import { appliedPart } from '../../../src/engine/state/managed-fields.js';
import { ownerOf } from '../../../src/engine/state/ownership.js';
import { readHistory } from '../../../src/install/revisions/store.js';
import { CLUSTER_ROLE, NAMESPACE } from '../../../src/kube/kinds.js';
import { isTerminating, type KubeObject, describe as name, refOf } from '../../../src/kube/objects.js';
import { listInstalled } from '../../../src/stack/installed.js';
import { flushNamespaces } from '../../cluster/reset.js';
import { actions, Harness, POOL_RECORD, RTE_NAMESPACE } from '../harness.js';
import { configMap, namespace, object, rbac, workload } from '../objects.js';

const h = new Harness({ keepApi: false });

test.each([1, 2])(
  'with a fifth of requests failed, throttled or unanswered, deploy and remove finish (seed %i)',
  async (seed) => {
    const dice = fc.sample(fc.noBias(fc.integer({ min: 0, max: 19 })), { seed, numRuns: 5000 });
    const relay = await h.relay();
    let faults = 0;
    relay.handle = async (exchange) => {
      // The lock's release gives up after 3 s by design, and leaves the Lease to expire.
      const releases = exchange.method === 'DELETE' && exchange.path.includes('/leases/');
      const roll = releases ? 19 : (dice.pop() ?? 19);
      if (roll < 4) faults++;
      if (roll === 0) exchange.answer(dice.length % 2 ? 500 : 503, { kind: 'Status', message: 'injected' });
      else if (roll === 1) exchange.answer(429, 'Too many requests', { 'retry-after': '1' });
      else await exchange.forward({ lose: roll < 4 });
    };
    const report = await h.json(0, 'deploy --wait', relay.via);
    expect(new Set(report.objects.map(({ action }) => action))).toEqual(new Set(['created']));
    await h.ok('diff');
    await h.ok('status');
    const { objects } = await h.json(0, 'remove --wait', relay.via);
    expect(objects.filter(({ action }) => action === 'kept')).toEqual([]);
    expect(await h.baseline.added()).toEqual([]);
    expect(faults / relay.log.length).toBeGreaterThan(0.12);
  },
);

describe('a foreign object that appears between the read and the write', () => {
  const ROLE = { ...CLUSTER_ROLE, name: 'rte' };

  /** Runs a command, and `meddle` just before its first write to `path`. Returns what `meddle` left, as it was then. */
  async function race(command: string, code: number, path: string, meddle: () => Promise<KubeObject>) {
    const relay = await h.relay();
    let planted: KubeObject | undefined;
    relay.handle = async (exchange) => {
      if (exchange.writes && exchange.path.split('?')[0]?.endsWith(path)) planted ??= await meddle();
      await exchange.forward();
    };
    const report = await h.json(code, command, relay.via);
    expect(planted && (await h.get(refOf(planted)))).toEqual(planted ?? 'planted');
    return report;
  }
  const plant = (theirs: KubeObject) => async () => {
    if (await h.has(refOf(theirs))) await h.delete(refOf(theirs));
    await h.plant(theirs);
    return h.get(refOf(theirs));
  };

  test.each([
    ['/clusterroles/rte', rbac('ClusterRole', 'rte')],
    ['/serviceaccounts/rte', object('v1', 'ServiceAccount', `${RTE_NAMESPACE}/rte`)],
    ['/configmaps/tasd-rte', configMap('kube-system/tasd-rte')],
  ])('is not merged into at %s', async (path, theirs) => {
    expect((await race('deploy rte', 1, path, plant(theirs))).errors).toMatchObject([{ reason: 'NotOwned' }]);
  });

  test('is used as it is if it is the namespace, and then outlives the removal', async () => {
    await race('deploy rte', 0, `/namespaces/${RTE_NAMESPACE}`, plant(namespace(RTE_NAMESPACE)));
    await h.ok('remove');
    expect(isTerminating(await h.get({ ...NAMESPACE, name: RTE_NAMESPACE }))).toBe(false);
  });

  test('is not updated in place of the one that was read', async () => {
    await h.ok('deploy rte');
    const report = await race(
      `deploy rte --force-conflicts -f ${h.config({ rte: { labels: { a: 'b' } } })}`,
      1,
      '/clusterroles/rte',
      plant(rbac('ClusterRole', 'rte')),
    );
    expect(actions(report)).toContain('failed ClusterRole rte');
  });

  test('is not deleted in place of the one that was read', async () => {
    await h.ok('deploy rte');
    expect(
      actions(await race('remove rte', 0, '/clusterroles/rte', plant(rbac('ClusterRole', 'rte')))),
    ).toContain('kept ClusterRole rte');
  });

  test('is not deleted if someone has taken it over', async () => {
    await h.ok('deploy rte');
    await race('remove rte', 0, '/clusterroles/rte', async () => {
      await h.edit(ROLE, { metadata: { labels: { 'applyset.kubernetes.io/part-of': 'theirs' } } });
      return h.get(ROLE);
    });
  });

  test('keeps the namespace that it lands in during a removal', async () => {
    await h.ok('deploy rte');
    expect(
      actions(await race('remove rte', 0, '/serviceaccounts/rte', plant(configMap(`${RTE_NAMESPACE}/late`)))),
    ).toContain(`kept Namespace ${RTE_NAMESPACE}`);
  });
});

test('a namespace that the tests end early strands nothing in it', async () => {
  const held = workload('Deployment', 'early/held');
  await h.plant(namespace('early'), held);
  await h.edit(refOf(held), { metadata: { finalizers: ['tasd.test/held'] } });
  await h.delete({ ...NAMESPACE, name: 'early' });
  await h.expectOnly([]);
});

test(
  'after any sequence of runs, diff is empty after a deploy and for the installed config, a rollback is whole, and nothing remains after remove',
  { timeout: 400_000 },
  async () => {
    const admitsUpdaters = {
      target: { kind: 'Namespace' },
      merge: { metadata: { labels: { 'pod-security.kubernetes.io/enforce': 'privileged' } } },
    };
    const settings = fc.record({
      metrics: fc.record({ enabled: fc.boolean() }),
      networkPolicy: fc.record({ enabled: fc.boolean() }),
      updater: fc.record({ type: fc.constantFrom('RTE', 'NFD'), verbose: fc.nat(2) }),
      rte: fc.record({
        namespace: fc.constantFrom(RTE_NAMESPACE, 'both'),
        config: fc.constantFrom(undefined, 'podExclude: []'),
      }),
      scheduler: fc.record({
        namespace: fc.constantFrom('tas-scheduler', 'both'),
        replicas: fc.integer({ min: 1, max: 2 }),
        patches: fc.constant([admitsUpdaters]),
      }),
      pools: fc.constantFrom(
        undefined,
        undefined,
        {
          a: { nodeSelector: { pool: 'a' } },
          rest: { updater: 'rte', verbose: 3 },
          b: { updater: 'nfd', nodeSelector: { pool: 'b' } },
        },
        {
          a: { updater: 'nfd', nodeSelector: { pool: 'b' } },
          c: { updater: 'rte', nodeSelector: { pool: 'a' }, config: 'podExclude: []' },
        },
        { rest: {} },
      ),
      extra: fc.subarray([
        configMap('near'),
        configMap('default/far'),
        rbac('ClusterRole', 'wide'),
        object('v1', 'Secret', 'default/login', { stringData: { pin: '1234' } }),
      ]),
    });
    const step = fc.record({
      verb: fc.constantFrom('deploy', 'deploy', 'deploy', 'rollback', 'remove'),
      what: fc.constantFrom('all', 'rte', 'nfd', 'scheduler'),
      settings,
    });
    /** What each component owns, as it is now. A namespace may be kept, or change hands. */
    const listMembers = async () => {
      const inventories = await Promise.all(
        ['api', 'rte', 'nfd', 'scheduler'].map((each) => readInventory(h.api, each)),
      );
      // The record of the pools outlives the updaters.
      const hasUpdater = inventories.slice(1, 3).some(({ content }) => content.members.length > 0);
      const own = inventories.map(async ({ component, content }) => {
        const members = content.members.filter(({ name }) => hasUpdater || name !== POOL_RECORD.name);
        const live = await Promise.all(members.map((ref) => h.api.get(ref)));
        return live.flatMap((each) =>
          each && each.kind !== 'Namespace' && ownerOf(each) === component ? [appliedPart(each)] : [],
        );
      });
      return canonical(await Promise.all(own));
    };
    let [rollbacks, pooled] = [0, 0];
    const bystanders = [configMap('default/far-too'), rbac('ClusterRole', 'rte-too')];
    await h.plant(...bystanders);
    await Promise.all([h.label('worker-0', { pool: 'a' }), h.label('worker-1', { pool: 'b' })]);
    const property = fc.asyncProperty(fc.array(step, { minLength: 5, maxLength: 7 }), async (steps) => {
      const declared = new Map<number, string>();
      const rollBack = async () => {
        const [earliest] = declared;
        if (!earliest) return;
        await h.ok(`rollback ${earliest[0]}`);
        await flushNamespaces(h.api);
        expect(await listMembers()).toBe(earliest[1]);
        rollbacks++;
      };
      for (const { verb, what, settings: chosen } of steps) {
        // Nodes move between the pools of two updaters only in a run that has both.
        const isPooled = chosen.pools !== undefined && what !== 'scheduler';
        pooled += Number(isPooled && verb === 'deploy');
        const flags = `${isPooled ? 'all' : what} -f ${h.config({ ...chosen, deploy: { replaceUpdater: true } })}`;
        if (verb === 'rollback') await rollBack();
        else await h.ok(`${verb} ${flags}`);
        await flushNamespaces(h.api);
        // A removal takes its component out of the revisions, so those before it are no longer whole.
        if (verb === 'remove') declared.clear();
        if (verb !== 'deploy') continue;
        await h.ok(`diff ${flags}`);
        declared.set((await readHistory(h.api)).revisions.at(-1)?.revision ?? 0, await listMembers());
      }
      for (const component of await listInstalled(h.api)) {
        const { stdout: input } = await h.ok(`config get ${component} --show-secrets`);
        await h.ok(`diff ${component} -f -`, { input });
      }
      await rollBack();
      await h.ok('remove');
      await h.expectOnly(bystanders.map(name).sort());
    });
    await fc.assert(property, {
      seed: Number(process.env.TASD_TEST_SEED ?? 1),
      numRuns: Number(process.env.TASD_TEST_RUNS ?? 4),
      endOnFailure: true,
      plugins: [fc.unbiased()],
    });
    expect(Math.min(rollbacks, pooled)).toBeGreaterThan(0);
    expect([...h.nodes.doubled]).toEqual([]);
  },
);
