import { compact, uniqBy } from 'es-toolkit';
import { dirname } from 'node:path/posix';
import * as z from 'zod/mini';
import type { Fields } from '../../base/data.js';
import { all } from '../../base/errors.js';
import { parseJson } from '../../base/json.js';
import { type Inventory, readInventoryIfAble, wantedMembers } from '../../engine/state/inventory.js';
import { ownerOf } from '../../engine/state/ownership.js';
import type { Api } from '../../kube/client/api.js';
import type { ConfigMap, Workload } from '../../kube/types.js';
import { type TargetPolicy, TOPOLOGY_POLICIES, TOPOLOGY_SCOPES } from '../../kubelet/target.js';
import { poolOf } from '../components/parts/pool.js';
import { SOCKET_VOLUME } from '../components/parts/updater.js';
import { UPDATERS } from '../components/registry.js';
import { renderedAs } from '../rendered.js';
import { POLICY_SUFFIX } from './pool-members.js';
import {
  decodePools,
  idOf,
  isPoolRecord,
  POOL_RECORD,
  poolLeftAlone,
  poolServedBy,
  type RecordedPool,
  unusableRecord,
} from './pool-record.js';
import { listUpdaters } from './recognise.js';

const targetShape = z.object({
  topologyManagerPolicy: z.optional(z.enum(TOPOLOGY_POLICIES)),
  topologyManagerScope: z.optional(z.enum(TOPOLOGY_SCOPES)),
});

/** Picks the topology manager policy and scope from a KubeletConfiguration's fields. Empty if either is invalid. */
export function targetIn(fields: Fields): TargetPolicy {
  return z.safeParse(targetShape, fields).data ?? {};
}

/** Whether tasd applied or rendered this updater. */
export function isOfStack(updater: Workload): boolean {
  return !!(poolOf(updater) ?? ownerOf(updater) ?? renderedAs(updater));
}

// tasd 0.2.0 kept the pools in annotations of the DaemonSets, with a copy in the inventories. The next functions read
// that format. A deploy or a removal moves such pools into the ConfigMap tasd-pools.

const leftAloneShape = z.record(z.string(), z.record(z.string(), z.string()));
const noteShape = z.object({
  name: z.string(),
  placement: z.looseObject({ nodeSelector: z.optional(z.record(z.string(), z.string())) }),
  kubelet: z.extend(targetShape, { dir: z.optional(z.string()) }),
  leftAlone: z.optional(leftAloneShape),
});

function poolsLeftAloneIn(selectors: z.output<typeof leftAloneShape> = {}): RecordedPool[] {
  return Object.entries(selectors).map(([name, nodeSelector]) => poolLeftAlone(name, nodeSelector));
}

function poolsAnnotatedOn(updater: Workload): RecordedPool[] {
  const { annotations = {} } = updater.metadata;
  const socket = updater.spec.template.spec.volumes?.find(({ name }) => name === SOCKET_VOLUME)?.hostPath;
  const target = targetIn({
    topologyManagerPolicy: annotations['tasd/target-policy'],
    topologyManagerScope: annotations['tasd/target-scope'],
  });
  return [
    poolServedBy(updater, { ...target, dir: socket && dirname(socket.path) }),
    ...poolsLeftAloneIn(z.safeParse(leftAloneShape, parseJson(annotations['tasd/left-alone'] ?? '')).data),
  ];
}

function poolsNotedIn({ component: updater, content }: Inventory): RecordedPool[] {
  return Object.values(content.notes ?? {}).flatMap((note) => {
    const { data } = z.safeParse(noteShape, note);
    if (!data) return [];
    const { leftAlone, ...pool } = data;
    return [{ ...pool, updater, otherNodes: !pool.placement.nodeSelector }, ...poolsLeftAloneIn(leftAlone)];
  });
}

/**
 * The installed pools. They are the `recorded` pools, plus a pool for each of the stack's DaemonSets that the record
 * lacks. Without a record, they come from the annotations and inventories of tasd 0.2.0.
 */
export function installedPoolsOf(
  recorded: readonly RecordedPool[] | undefined,
  updaters: readonly Workload[],
  inventories: Iterable<Inventory | undefined>,
): RecordedPool[] {
  const own = updaters.filter((each) => isOfStack(each) && !POLICY_SUFFIX.test(each.metadata.name));
  const others = recorded
    ? own.map((updater) => poolServedBy(updater, {}))
    : [...own.flatMap(poolsAnnotatedOn), ...compact([...inventories]).flatMap(poolsNotedIn)];
  return uniqBy([...(recorded ?? []), ...others], idOf);
}

/** The pools in the record, if there is one. It throws if the record is damaged, or was deleted. */
export function requirePools(
  record: ConfigMap | undefined,
  ofApi: Inventory | undefined,
): RecordedPool[] | undefined {
  if (!record && ofApi && wantedMembers(ofApi.content).some(isPoolRecord)) throw unusableRecord('is missing');
  const pools = record && decodePools(record);
  if (record && !pools) throw unusableRecord('is damaged');
  return pools;
}

export async function readInstalledPools(
  api: Api,
  listing: Promise<readonly Workload[]> = listUpdaters(api),
): Promise<RecordedPool[]> {
  const [record, ofApi, updaters, inventories] = await all([
    api.get<ConfigMap>(POOL_RECORD),
    readInventoryIfAble(api, 'api'),
    listing,
    all(UPDATERS.map(({ name }) => readInventoryIfAble(api, name))),
  ]);
  return installedPoolsOf(requirePools(record, ofApi), updaters, inventories);
}
