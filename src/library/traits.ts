import type { FleetRole } from '../fleet/run.js';

/** The part of a command's descriptor that `rbac` and `onFleet` read. */
export interface CommandTraits {
  readonly name: string;
  /** What it does on a fleet. Without this, it runs on one cluster only. */
  readonly fleet?: FleetRole;
}
