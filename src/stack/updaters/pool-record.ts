import { isEqual, sortBy, uniqBy } from 'es-toolkit';
import * as z from 'zod/mini';
import { command } from '../../base/command.js';
import { asJson, canonical } from '../../base/data.js';
import { failure } from '../../base/errors.js';
import { parseJson } from '../../base/json.js';
import { RECORDS_NAMESPACE } from '../../engine/state/ownership.js';
import { CONFIG_MAP } from '../../kube/kinds.js';
import { recommendedLabels } from '../../kube/labels.js';
import { describe, keyOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import type { Placement } from '../../kube/placement.js';
import type { ConfigMap, Workload } from '../../kube/types.js';
import { placementOf, poolOf, takesOtherNodes } from '../components/parts/pool.js';
import { hasSelector, poolsOf, resolvePools } from '../config/pools.js';
import type { Spec } from '../config/spec.js';
import { configuredUpdaters } from '../selection.js';
import { type SharedSettings, sharedShape } from '../settings/shared.js';
import { updaterIn } from './recognise.js';

// The record of the pools is one ConfigMap, which lists the pools and their target policies. It belongs to the
// component `api`, so it outlives the updaters. A render includes it too. So the commands that check nodes need
// neither the config nor a right to read Secrets.

const FORMAT = 1;
export const POOL_RECORD: Ref = refOf({ ...CONFIG_MAP, namespace: RECORDS_NAMESPACE, name: 'tasd-pools' });

export interface RecordedPool {
  /** Empty for an install without pools. */
  readonly name: string;
  /** The component that serves it, or `none` if it is left alone. */
  readonly updater: string;
  readonly placement: Placement;
  /** It takes the nodes that no other pool selects. */
  readonly otherNodes?: boolean;
  /** The pool is known only from a config. No run has compared its selector with the nodes yet. */
  readonly planned?: boolean;
  /** The pool's kubelet settings, including the target policy. A pool with "updater: none" has no such settings. */
  readonly kubelet?: Partial<SharedSettings['kubelet']>;
}

export const poolShape = z.object({
  name: z.string(),
  updater: z.string(),
  placement: z.looseObject({ nodeSelector: z.optional(z.record(z.string(), z.string())) }),
  otherNodes: z.optional(z.boolean()),
  planned: z.optional(z.boolean()),
  kubelet: z.optional(z.unknown().check(z.refine((fields) => sharedShape.kubelet.safeParse(fields).success))),
});

export function isPoolRecord(subject: KubeObject | Ref): boolean {
  return keyOf(subject) === keyOf(POOL_RECORD);
}

/** A pool's unique key. Each updater may have a pool without a name, so such a pool is keyed by its updater. */
export function idOf({ name, updater }: Pick<RecordedPool, 'name' | 'updater'>): string {
  return name || `/${updater}`;
}

export function isLeftAlone({ updater }: RecordedPool): boolean {
  return updater === 'none';
}

/** Whether one of the `pools` has this node selector, and an earlier run has compared it with the nodes. */
export function isKnownSelector(pools: readonly RecordedPool[], { nodeSelector = {} }: Placement): boolean {
  return pools.some(
    ({ planned, placement }) => !planned && isEqual(placement.nodeSelector ?? {}, nodeSelector),
  );
}

export function poolLeftAlone(name: string, nodeSelector: Record<string, string> = {}): RecordedPool {
  return hasSelector({ nodeSelector })
    ? { name, updater: 'none', placement: { nodeSelector } }
    : { name, updater: 'none', placement: {}, otherNodes: true };
}

/** The pool that a DaemonSet serves. Its nodes are taken from the DaemonSet, so that patches count. */
export function poolServedBy(daemonSet: Workload, kubelet?: RecordedPool['kubelet']): RecordedPool {
  const { nodeSelector, tolerations, affinity } = asJson(daemonSet.spec.template.spec);
  // tasd 0.2.0 excluded the nodes with another kubelet policy by name, and gave them to another DaemonSet. Those
  // nodes still belong to the pool, so the exclusion is dropped.
  const required = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  for (const term of required?.nodeSelectorTerms ?? [])
    if (term.matchFields?.every(({ operator }) => operator === 'NotIn')) delete term.matchFields;
  return asJson({
    name: poolOf(daemonSet) ?? '',
    updater: updaterIn(daemonSet)?.name ?? '',
    placement: { nodeSelector, tolerations, affinity: { nodeAffinity: affinity?.nodeAffinity } },
    otherNodes: takesOtherNodes(daemonSet) || undefined,
    kubelet,
  });
}

/** The pools as the config has them, without its patches. */
export function configuredPools(spec: Spec, updaters = configuredUpdaters(spec)): RecordedPool[] {
  const served = updaters.flatMap((updater) =>
    resolvePools(spec, updater).map((resolved) => ({
      name: resolved.pool.name,
      updater: updater.name,
      placement: placementOf(resolved, updater.image),
      otherNodes: resolved.pool.outside && true,
      kubelet: resolved.shared.kubelet,
    })),
  );
  const leftAlone = poolsOf(spec, 'none').map((name) => poolLeftAlone(name, spec.pools[name]?.nodeSelector));
  return asJson([...served, ...leftAlone]);
}

export function encodePools(pools: readonly RecordedPool[], { labels, annotations }: Spec['api']): ConfigMap {
  // With a line for each pool, a diff shows which one changes.
  const lines = sortBy(uniqBy(pools, idOf), [idOf]).map((pool) => canonical(pool));
  return {
    apiVersion: CONFIG_MAP.apiVersion,
    kind: CONFIG_MAP.kind,
    metadata: {
      name: POOL_RECORD.name,
      namespace: RECORDS_NAMESPACE,
      labels: { ...labels, ...recommendedLabels(POOL_RECORD.name, 'api') },
      annotations: { ...annotations },
    },
    data: { format: String(FORMAT), pools: `[\n${lines.join(',\n')}\n]\n` },
  };
}

export function unusableRecord(cause: string) {
  return failure(
    'DamagedPools',
    `${describe(POOL_RECORD)} ${cause}, so tasd cannot tell which nodes are to be left alone.`,
    `Run "${command`tasd deploy --reuse-config --force-conflicts`}", or apply your render again. Or pass a config with its pools.`,
  );
}

/** The pools in the record, or undefined if the record is damaged. It throws if the record has a newer format. */
export function decodePools({ data = {} }: ConfigMap): RecordedPool[] | undefined {
  if (Number(data.format) > FORMAT) {
    const message = `${describe(POOL_RECORD)} has format ${data.format ?? ''}, and this tasd reads format ${FORMAT}.`;
    throw failure('NewerFormat', message, 'Upgrade tasd.', { subject: 'pools' });
  }
  return z.safeParse(z.array(poolShape), parseJson(data.pools ?? '')).data as RecordedPool[] | undefined;
}

/** The pools with "updater: none" in the record that is among these objects. */
export function poolsLeftAloneIn(objects: readonly KubeObject[]): RecordedPool[] {
  const record = objects.find(isPoolRecord);
  return ((record && decodePools(record)) ?? []).filter(isLeftAlone);
}
