import { dirname } from 'node:path/posix';
import * as z from 'zod/mini';
import { asJson, type Fields } from '../../base/data.js';
import { all } from '../../base/errors.js';
import { parseJson } from '../../base/json.js';
import {
  LEFT_ALONE,
  type LeftAlone,
  poolOf,
  TARGET_POLICY,
  TARGET_SCOPE,
} from '../../components/parts/pool.js';
import { SOCKET_VOLUME } from '../../components/parts/updater.js';
import { UPDATERS } from '../../components/registry.js';
import { type Inventory, readInventoryIfAble } from '../../engine/state/inventory.js';
import { ownerOf } from '../../engine/state/ownership.js';
import type { Api } from '../../kube/client/api.js';
import { keyOf, type KubeObject } from '../../kube/objects.js';
import type { Placement } from '../../kube/placement.js';
import type { Workload } from '../../kube/types.js';
import { type TargetPolicy, TOPOLOGY_POLICIES, TOPOLOGY_SCOPES } from '../../settings/shared.js';
import { renderedAs } from '../rendered.js';
import { POLICY_SUFFIX } from './pool-members.js';
import { isUpdater, listUpdaters } from './recognise.js';

/** What an installed updater's DaemonSet says of its nodes. */
export interface PoolRecord {
  /** Empty for an updater without pools. */
  readonly name: string;
  readonly placement: Placement;
  readonly kubelet: TargetPolicy & { readonly dir?: string };
  readonly leftAlone?: LeftAlone;
}

const labels = z.record(z.string(), z.string());
const targetShape = z.object({
  topologyManagerPolicy: z.optional(z.enum(TOPOLOGY_POLICIES)),
  topologyManagerScope: z.optional(z.enum(TOPOLOGY_SCOPES)),
});
const leftAloneShape = z.record(z.string(), labels);
const noteShape = z.object({
  name: z.string(),
  placement: z.looseObject({}),
  kubelet: z.extend(targetShape, { dir: z.optional(z.string()) }),
  leftAlone: z.optional(leftAloneShape),
});

/** The target among some fields of a KubeletConfiguration. */
export function targetIn(fields: Fields): TargetPolicy {
  return z.safeParse(targetShape, fields).data ?? {};
}

export function recordOfUpdater(updater: Workload): PoolRecord {
  const { annotations = {} } = updater.metadata;
  const { nodeSelector, tolerations, affinity, volumes } = updater.spec.template.spec;
  const socket = volumes?.find(({ name }) => name === SOCKET_VOLUME)?.hostPath?.path;
  const target = targetIn({
    topologyManagerPolicy: annotations[TARGET_POLICY],
    topologyManagerScope: annotations[TARGET_SCOPE],
  });
  return {
    name: poolOf(updater) ?? '',
    placement: { nodeSelector, tolerations, affinity: { nodeAffinity: affinity?.nodeAffinity } },
    kubelet: { ...target, dir: socket && dirname(socket) },
    leftAlone: z.safeParse(leftAloneShape, parseJson(annotations[LEFT_ALONE] ?? '')).data,
  };
}

/** The record for the inventory. A pool's first DaemonSet stands for all of its nodes, so no node is named. */
export function noteOnUpdater(object: KubeObject): PoolRecord | undefined {
  if (!isUpdater(object) || POLICY_SUFFIX.test(object.metadata.name)) return undefined;
  const record = asJson(recordOfUpdater(object));
  const required = record.placement.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  for (const term of required?.nodeSelectorTerms ?? []) if (term.matchExpressions) delete term.matchFields;
  return record;
}

/** The records of the updaters that tasd applied or rendered. An inventory speaks for a DaemonSet that was deleted. */
export function poolRecords(
  updaters: readonly Workload[],
  inventories: Iterable<Inventory | undefined>,
): PoolRecord[] {
  const present = new Set(updaters.map(keyOf));
  const noted = [...inventories]
    .flatMap((inventory) => Object.entries(inventory?.content.notes ?? {}))
    .filter(([key]) => !present.has(key))
    .flatMap(([, note]) => z.safeParse(noteShape, note).data ?? []);
  const ours = updaters.filter((each) => poolOf(each) ?? ownerOf(each) ?? renderedAs(each));
  return [...ours.map(recordOfUpdater), ...noted];
}

/** An inventory that is damaged, or may not be read, only leaves the DaemonSets to speak for themselves. */
export async function readPoolRecords(
  api: Api,
  updaters: Promise<readonly Workload[]> = listUpdaters(api),
): Promise<PoolRecord[]> {
  const inventories = all(UPDATERS.map(({ name }) => readInventoryIfAble(api, name)));
  return poolRecords(...(await all([updaters, inventories])));
}
