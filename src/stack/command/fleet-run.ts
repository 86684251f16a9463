import * as z from 'zod/mini';

/** The mark that the revisions of one run on a fleet have in common. */
export const fleetRunSchema = z.object({
  id: z.string(),
  started: z.string(),
  /** The clusters that its plan was to change. */
  clusters: z.array(z.string()),
});

export type FleetRun = z.output<typeof fleetRunSchema>;
