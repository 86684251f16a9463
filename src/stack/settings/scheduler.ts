import * as z from 'zod/mini';
import { milliseconds } from '../../base/time.js';
import { workloadShape } from './component.js';
import * as value from './values.js';
import { matching, optional, section, setting, toggle } from './values.js';

const SCORING_STRATEGIES = [
  'LeastAllocated',
  'MostAllocated',
  'BalancedAllocation',
  'LeastNUMANodes',
] as const;

export const scoringShape = {
  type: setting(
    'How nodes are ranked; None turns scoring off.',
    z.enum([...SCORING_STRATEGIES, 'None']),
    'LeastAllocated',
  ),
  resources: optional(
    'A `name` and `weight` for each resource that should not weigh 1.',
    z.array(z.strictObject({ name: value.resourceName, weight: z._default(z.int().check(z.gte(0)), 1) })),
  ),
};

export const cacheShape = {
  foreignPodsDetect: optional(
    "Which of other schedulers' pods make a node stale.",
    z.enum(['None', 'All', 'OnlyExclusiveResources']),
  ),
  resyncMethod: optional(
    'Which pods the fingerprint covers.',
    z.enum(['Autodetect', 'All', 'OnlyExclusiveResources']),
  ),
  informerMode: optional(
    'Whether finished pods count (Dedicated). From v0.28.',
    z.enum(['Shared', 'Dedicated']),
  ),
  resyncScope: optional('Which changes reload a node. From v0.29.', z.enum(['All', 'OnlyResources'])),
};

export const schedulerShape = {
  ...workloadShape('tas-scheduler', 'system-cluster-critical'),
  profileName: setting('The `schedulerName` that pods use.', value.objectName, 'topology-aware-scheduler'),
  replicas: setting('How many; negative for one for each control-plane node.', z.int().check(z.lte(1000)), 1),
  verbose: setting('Its log level.', value.verbosity, 4),
  controlPlane: setting(
    'Whether it runs on control-plane nodes.',
    z.enum(['preferred', 'required', 'ignored']),
    'preferred',
  ),
  lease: optional(
    'Its leader-election Lease, as name or namespace/name.',
    matching(/^([a-z\d][-a-z\d]*\/)?[a-z\d][-a-z\d.]*$/, 'Write it like tas-scheduler/nrtmatch-scheduler.'),
  ),
  scoring: section(scoringShape),
  cache: section({
    resyncPeriod: setting('Above 0 turns the cache on.', value.duration, '0'),
    ...cacheShape,
  }),
  discardReservedNodes: toggle('Pass over a node while another pod is being bound to it.'),
  preemptionMode: optional(
    'Whether preemption considers zones. From v0.35; needs the cache, and RTE v0.25.0 or later.',
    z.enum(['Disabled', 'Enabled']),
  ),
};

export type SchedulerSection = z.output<z.ZodMiniObject<typeof schedulerShape>>;

export function cacheIsOn({ cache, discardReservedNodes }: SchedulerSection): boolean {
  return milliseconds(cache.resyncPeriod) > 0 && !discardReservedNodes;
}
