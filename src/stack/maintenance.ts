import type { Node } from '../kube/types.js';

/** The annotation that says how far `maintain` has come with a node. */
export const MAINTENANCE_RECORD = 'tasd/maintenance';

export function isInMaintenance(node: Node): boolean {
  return node.metadata.annotations?.[MAINTENANCE_RECORD] !== undefined;
}
