import type { Node } from '../kube/types.js';

/** The Node annotation that records how far `tasd maintain` has come with that node. */
export const MAINTENANCE_RECORD = 'tasd/maintenance';

export function isInMaintenance(node: Node): boolean {
  return node.metadata.annotations?.[MAINTENANCE_RECORD] !== undefined;
}
