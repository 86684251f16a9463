import * as z from 'zod/mini';
import { TOPOLOGY_POLICIES, TOPOLOGY_SCOPES } from '../../kubelet/target.js';
import { POLICY_SOURCES } from './shared.js';
import * as value from './values.js';
import { optional, section } from './values.js';

/**
 * The settings of one pool. A setting that it omits comes from the sections `rte` or `nfd`, `updater` and `kubelet`.
 */
export const poolSchema = z.strictObject({
  updater: optional(
    'Its updater, in place of `updater.type`. With none, tasd leaves its nodes alone.',
    z.enum(['RTE', 'NFD', 'none']),
  ),
  nodeSelector: optional(
    'Labels that its nodes have. One pool may have none, and takes all other nodes.',
    value.labels,
  ),
  allowEmpty: optional('It may match no node, even when it is new.', z.boolean()),
  tolerations: optional('More taints that its pods tolerate.', z.array(value.toleration)),
  kubelet: section({
    dir: optional("The kubelet's root directory on its nodes.", value.hostPath),
    configPath: optional("The kubelet's configuration file on its nodes.", value.hostPath),
    policySource: optional("Where RTE's policy comes from there.", z.enum(POLICY_SOURCES)),
    topologyManagerPolicy: optional('The target policy of its kubelets.', z.enum(TOPOLOGY_POLICIES)),
    topologyManagerScope: optional('The target scope of its kubelets.', z.enum(TOPOLOGY_SCOPES)),
  }),
  syncPeriod: optional('How often its updater scans.', value.duration),
  verbose: optional("Its updater's log level.", value.verbosity),
  maxUnavailable: optional('How many of its nodes a rolling update takes at a time.', value.portion),
  image: optional("Its updater's image.", value.image),
  resources: optional("Its container's `requests` and `limits`.", value.resources),
  priorityClassName: optional('Its priority class; empty for none.', z.string()),
  config: optional("The text of its updater's own configuration file.", z.string()),
  labels: optional('More labels for its own objects and pods.', value.labels),
  annotations: optional('More annotations for its own objects and pods.', value.annotations),
  patches: optional('Changes to its own objects, after those of its updater.', z.array(value.patch)),
});

export type PoolSettings = z.output<typeof poolSchema>;
