import { failure } from '../base/problem.js';
import type { Run } from '../engine/model.js';
import { whileWaiting } from '../kube/client/errors.js';
import { withInformer } from '../kube/client/informer.js';
import { MACHINE_CONFIG_POOL } from '../kube/kinds.js';
import { condition, describe, isTrue, type KubeObject, refOf } from '../kube/objects.js';
import { matchesSelector } from '../kube/placement.js';
import type { LabelSelector } from '../kube/types.js';

interface Pool extends KubeObject {
  spec?: { machineConfigSelector?: LabelSelector; paused?: boolean };
  status?: {
    configuration?: { name?: string; source?: { name: string }[] };
    machineCount?: number;
    updatedMachineCount?: number;
  };
}

/** Follows the MachineConfigPools through the reboots that a MachineConfig causes. */
export class MachinePools {
  /** Each pool's rendered config before this run changed a MachineConfig, whose name alone would not show that. */
  private readonly before = new Map<
    string,
    { generation?: number; rendered: Map<string, string | undefined> }
  >();

  async remember({ api }: Run, machineConfig: KubeObject): Promise<void> {
    const [live, pools] = await Promise.all([
      api.get(refOf(machineConfig)),
      api.list<Pool>(MACHINE_CONFIG_POOL),
    ]);
    const rendered = new Map(pools.map((pool) => [pool.metadata.name, pool.status?.configuration?.name]));
    if (live) this.before.set(live.metadata.name, { generation: live.metadata.generation, rendered });
  }

  async follow(
    { api, recorder }: Run,
    machineConfig: KubeObject,
    state: 'applied' | 'deleted',
  ): Promise<void> {
    const { name, labels = {}, generation } = machineConfig.metadata;
    const before = this.before.get(name);
    const unmoved = new Map(state === 'applied' && before?.generation !== generation ? before?.rendered : []);
    const isDone = (pool: Pool) => {
      const { configuration, machineCount = 0, updatedMachineCount = machineCount } = pool.status ?? {};
      if (!isTrue(pool, 'Updated') || unmoved.get(pool.metadata.name) !== configuration?.name)
        unmoved.delete(pool.metadata.name);
      const listed = configuration?.source?.some((source) => source.name === name) ?? false;
      return (
        !unmoved.has(pool.metadata.name) &&
        listed === (state === 'applied') &&
        isTrue(pool, 'Updated') &&
        updatedMachineCount === machineCount
      );
    };
    let status = 'its pool';
    const wait = (report: (status: string) => void) =>
      withInformer(api, (informer) => {
        const all = informer.follow<Pool>(MACHINE_CONFIG_POOL, {});
        return informer.until(() => {
          const pools = [...all.values()].filter(
            ({ spec }) => spec?.machineConfigSelector && matchesSelector(spec.machineConfigSelector, labels),
          );
          if (pools.length === 0 && state === 'applied') {
            throw failure(
              'NoPool',
              `No MachineConfigPool selects ${describe(machineConfig)}.`,
              "Set openshift.machineConfigRole to the role of the updater's nodes.",
            );
          }
          const open = pools.filter((pool) => !isDone(pool));
          open.forEach(refuseStuck);
          status = open
            .map(
              (pool) =>
                `${describe(pool)} updated ${pool.status?.updatedMachineCount ?? 0}/${pool.status?.machineCount ?? 0}`,
            )
            .join(', ');
          if (status) report(status);
          return open.length === 0;
        });
      });
    await recorder.track(describe(machineConfig), wait).catch((error: unknown) => {
      throw whileWaiting(error, `${describe(machineConfig)}: ${status}`, {
        hint: 'The nodes reboot one by one. Run again with a --wait-timeout of some minutes for each.',
      });
    });
  }
}

function refuseStuck(pool: Pool): void {
  if (pool.spec?.paused)
    throw failure(
      'PoolPaused',
      `${describe(pool)} is paused, so it will not update its nodes.`,
      'Unpause it, then run again.',
    );
  if (isTrue(pool, 'Degraded')) {
    const cause =
      condition(pool, 'NodeDegraded')?.message ?? condition(pool, 'Degraded')?.message ?? 'no reason given';
    throw failure(
      'PoolDegraded',
      `${describe(pool)} is degraded: ${cause}.`,
      'Repair the pool, then run again.',
    );
  }
}
