import type { FleetRole } from '../fleet/run.js';
import type { Rights } from '../stack/rights/commands.js';

/** The part of a command's descriptor that `rbac` and `onFleet` read. */
export interface CommandTraits {
  readonly name: string;
  /** Loads the rule for the rights that `rbac` prints. */
  readonly rights?: () => Promise<Rights>;
  /** What it does on a fleet. Without this, it runs on one cluster only. */
  readonly fleet?: FleetRole;
}
