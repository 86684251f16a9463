import { compact, partition } from 'es-toolkit';
import { valueOr } from '../../base/fact.js';
import { isTerminating } from '../../kube/objects.js';
import { isInherited } from '../../stack/predecessor.js';
import { installedPoolsOf, isOfStack } from '../../stack/updaters/installed-pools.js';
import type { InstalledUpdaters } from '../../stack/updaters/pool-changes.js';
import { decodePools, idOf, poolServedBy, type RecordedPool } from '../../stack/updaters/pool-record.js';
import type { Records } from './observe/records.js';
import type { ChangeRequest } from './request.js';
import { deployScope, listedPools } from './scope.js';

/** The pools that are installed when a run begins. */
export function poolsFoundIn({ poolRecord, updaters, inventories }: Records): RecordedPool[] {
  const running = valueOr(updaters, []).filter((each) => !isTerminating(each));
  return installedPoolsOf(poolRecord && decodePools(poolRecord), running, inventories.values());
}

/** The pools and foreign updaters that a deploy or a rollback finds, and the pools that it does not touch. */
export function installedUpdatersOf(request: ChangeRequest, records: Records): InstalledUpdaters {
  const { components } = records;
  const inventories = compact([...records.inventories.values()]);
  const updaters = valueOr(records.updaters, []).filter((each) => !isTerminating(each));
  const [own, others] = partition(updaters, isOfStack);
  const pools = poolsFoundIn(records);

  const installed = new Set([
    ...own.map((updater) => idOf(poolServedBy(updater))),
    ...inventories.flatMap((each) =>
      listedPools(each).map((name) => idOf({ name, updater: each.component })),
    ),
  ]);
  const deployed: string[] = components.map(({ name }) => name);
  const { retiring } = deployScope(request, deployed, inventories);
  const isInRun = ({ name, updater }: RecordedPool) =>
    retiring.includes(updater) || (deployed.includes(updater) && (request.pools?.includes(name) ?? true));
  const adopts = request.options.deploy.adopt && components.some(({ updater }) => updater);
  return {
    pools,
    staying: pools.filter((pool) => installed.has(idOf(pool)) && !isInRun(pool)),
    foreign: others
      .filter((each) => !(adopts && isInherited(each)))
      .map((each) => poolServedBy(each).placement),
    only: request.pools,
  };
}
