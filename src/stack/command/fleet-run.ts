import * as z from 'zod/mini';

/** Identifies one run on a fleet. Every revision that the run records, on any cluster, carries this mark. */
export const fleetRunSchema = z.object({
  id: z.string(),
  started: z.string(),
  /** The clusters that the run planned to change. */
  clusters: z.array(z.string()),
});

export type FleetRun = z.output<typeof fleetRunSchema>;
