import * as z from 'zod/mini';
import { command } from '../../base/command.js';
import { failure } from '../../base/errors.js';
import { parseJson } from '../../base/json.js';
import { retryOnConflict, when } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { NODE } from '../../kube/kinds.js';
import type { Node } from '../../kube/types.js';
import { isInMaintenance, MAINTENANCE_RECORD } from '../../stack/maintenance.js';
import { toRecordOn } from './warrants.js';

const FORMAT = 1;

const schema = z.object({
  format: z.literal(FORMAT),
  phase: z.enum(['Draining', 'Reconfiguring', 'Verifying']),
  /** Whether the node was cordoned before its maintenance began. If so, it stays cordoned afterwards. */
  wasCordoned: z.boolean(),
  /** The kubelet settings to change. They are worked out at the start, since the kubelet may be down later. */
  fragment: z.record(z.string(), z.unknown()),
  /**
   * The DaemonSets, as namespace/name, with a pod that the changed kubelet could refuse.
   * They are recorded because a refused pod may be gone by the time of the check.
   */
  daemonSets: z.optional(z.array(z.string())),
  /** Whether the steps for changing the kubelet were printed for the user. If so, a rerun goes on to verify. */
  handedOver: z.optional(z.boolean()),
});

/** How far a node's maintenance has come, as stored in an annotation. A node without a record is New or Completed. */
export type NodeRecord = Omit<z.output<typeof schema>, 'format'>;

export function recordOf(node: Node): NodeRecord | undefined {
  const { name, annotations } = node.metadata;
  if (!isInMaintenance(node)) return undefined;
  const stored = parseJson(annotations?.[MAINTENANCE_RECORD] ?? '');
  const { data } = z.safeParse(schema, stored);
  if (data) return data;
  const format = z.safeParse(z.object({ format: z.number() }), stored).data?.format ?? 0;
  if (format > FORMAT)
    throw failure(
      'NewerFormat',
      `The maintenance record on ${name} has format ${format}; this tasd reads format ${FORMAT}.`,
      'Upgrade tasd.',
    );
  throw failure(
    'DamagedRecord',
    `The maintenance record on ${name} is damaged.`,
    `Remove it (${command`kubectl annotate node ${name} ${MAINTENANCE_RECORD}-`}), and uncordon the node if it is well.`,
  );
}

/**
 * Sets or clears a node's record and its cordon in one patch, which is retried on a conflict.
 * It does nothing if the Node does not exist at the moment.
 */
async function update(
  api: Writer,
  name: string,
  record: string | null,
  cordons: (node: Node) => boolean,
): Promise<void> {
  await retryOnConflict(async () => {
    const node = await api.get<Node>({ ...NODE, name });
    const metadata = { annotations: { [MAINTENANCE_RECORD]: record } };
    if (node) await api.patch(toRecordOn(node), { metadata, spec: { unschedulable: cordons(node) || null } });
  }).catch(when([404], undefined));
}

/** Records a phase and cordons the node in one write, so that no cordon is ever without its record. */
export function writeRecord(api: Writer, name: string, record: NodeRecord): Promise<void> {
  return update(api, name, JSON.stringify({ format: FORMAT, ...record }), () => true);
}

/** Clears the record, and uncordons the node unless it was cordoned beforehand. */
export function clearRecord(api: Writer, name: string, { wasCordoned }: NodeRecord): Promise<void> {
  return update(api, name, null, (node) => wasCordoned && node.spec?.unschedulable === true);
}
