import * as z from 'zod/mini';
import * as value from '../settings/values.js';
import { about, matching, optional, section, setting, toggle } from '../settings/values.js';

export const API_VERSION = 'tasd/v1';
const DISTRIBUTIONS = ['kubeadm', 'k3s', 'rke2', 'k0s', 'microk8s', 'eks', 'gke', 'aks', 'talos'] as const;
const SCORING_STRATEGIES = [
  'LeastAllocated',
  'MostAllocated',
  'BalancedAllocation',
  'LeastNUMANodes',
] as const;
export const TOPOLOGY_POLICIES = ['none', 'best-effort', 'restricted', 'single-numa-node'] as const;
export const TOPOLOGY_SCOPES = ['container', 'pod'] as const;

const PLATFORM = /^(kubernetes:v?1|(open|hyper)shift:v?4)\.\d+([-+.].*)?$/i;

const extra = (description: string) => setting(description, z.array(z.unknown()), []);

const customisation = {
  labels: setting('Labels for all of its objects and pods.', value.labels, {}),
  annotations: setting('Annotations for all of its objects and pods.', value.annotations, {}),
  extra: extra('More objects for this component: paths of files or folders, or manifests.'),
  patches: setting(
    'Changes to its objects, each a `target` with `merge` or `json`.',
    z.array(value.patch),
    [],
  ),
};

function workload(namespace: string, priorityClass: string) {
  return {
    namespace: setting('Its namespace.', value.namespaceName, namespace),
    image: optional('Its image, in place of the built-in one.', value.image),
    resources: optional(
      "Its container's `requests` and `limits`, in place of the built-in ones.",
      value.resources,
    ),
    nodeSelector: setting('Labels that its nodes must have.', value.labels, {}),
    tolerations: setting('Taints that its pods tolerate.', z.array(value.toleration), []),
    priorityClassName: setting('Its priority class; empty for none.', z.string(), priorityClass),
    ...customisation,
  };
}

function updater(namespace: string) {
  return section({
    ...workload(namespace, 'system-node-critical'),
    config: optional("The text of the updater's own configuration file.", z.string()),
  });
}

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

export const configSchema = z.strictObject({
  apiVersion: about('The version of this format.', z.enum([API_VERSION])),
  kind: about('What this file is.', z.enum(['Config'])),
  cluster: section({
    kubeconfig: optional('The kubeconfig file.', z.string().check(z.minLength(1))),
    context: optional('The context in it.', z.string().check(z.minLength(1))),
    platform: optional(
      'The platform and its version, in place of detecting them.',
      z
        .string()
        .check(
          z.refine(
            (text) => PLATFORM.test(text),
            'Write it like kubernetes:v1.34, openshift:v4.18 or hypershift:v4.18.',
          ),
        ),
    ),
    distribution: optional('The distribution, in place of detecting it.', z.enum(DISTRIBUTIONS)),
  }),
  wait: section({
    enabled: toggle('Wait until objects are ready, or gone.'),
    timeout: setting('One deadline for the run; 0 for none.', value.duration, '5m'),
    interval: setting('How often to poll where a watch is forbidden.', value.duration, '2s'),
    maxUnready: setting('How many nodes may stay without a ready updater.', value.portion, '0'),
  }),
  deploy: section({
    atomic: toggle('Undo the run if it fails or is interrupted.'),
    adopt: toggle('Take over an earlier install.'),
    forceConflicts: toggle('Take back fields that others changed.'),
    recreate: toggle('Delete and create an object whose immutable field changes.'),
    replaceUpdater: toggle("Remove tasd's other updater."),
    allowEmpty: toggle('Accept an updater that matches no node.'),
    allowReboot: toggle('Allow a MachineConfig change, which reboots nodes.'),
    canary: optional('Try a changed updater on this many nodes first.', value.portion),
    canarySoak: setting('How long the canary must stay healthy.', value.duration, '5s'),
  }),
  remove: section({
    adopt: toggle('Also remove an earlier install.'),
    force: toggle('Delete the CRD even though it is in use.'),
    keepTopology: toggle("Keep the updater's NodeResourceTopology objects."),
    allowReboot: toggle('Allow deleting a MachineConfig, which reboots nodes.'),
  }),
  images: section({
    registry: optional(
      'A mirror that replaces the registry of the built-in images.',
      matching(
        /^[a-zA-Z\d][-\w.]*(:\d+)?(\/[-\w.]+)*\/?$/,
        'Write it like mirror.example:5000/path, with no https://.',
      ),
    ),
    pullSecrets: setting(
      "Pull secrets, which must be in each component's namespace.",
      z.array(value.objectName),
      [],
    ),
    pullPolicy: setting('When nodes pull an image.', z.enum(['Always', 'IfNotPresent', 'Never']), 'Always'),
    digests: toggle('Pin images by digest where one is known.'),
  }),
  networkPolicy: section({
    enabled: toggle('Close the pods to all traffic that they do not need.', true),
    apiServerPorts: optional(
      "The API server's ports, in place of detecting them.",
      z.array(value.port).check(z.minLength(1)),
    ),
  }),
  metrics: section({ enabled: toggle('Serve Prometheus metrics, with a Service for each component.') }),
  kubelet: section({
    dir: optional("The kubelet's root directory on the nodes.", value.hostPath),
    configPath: optional("The kubelet's configuration file on the nodes, which RTE reads.", value.hostPath),
    topologyManagerPolicy: optional(
      'The policy that RTE publishes, in place of reading it.',
      z.enum(TOPOLOGY_POLICIES),
    ),
    topologyManagerScope: optional(
      'The scope that RTE publishes, in place of reading it.',
      z.enum(TOPOLOGY_SCOPES),
    ),
  }),
  openshift: section({
    scc: optional('v1 (custom SELinux type) or v2 (built-in type); v2 from 4.18.', z.enum(['v1', 'v2'])),
    selinuxPolicy: optional('Install the SELinux policy by MachineConfig; on with v1.', z.boolean()),
    criHooks: toggle('Install a CRI-O hook that makes RTE scan at once, by MachineConfig.'),
    machineConfigRole: setting(
      'The role of the pool that gets the MachineConfig.',
      value.objectName,
      'worker',
    ),
  }),
  updater: section({
    type: setting('The updater that `all` and `topology-updater` mean.', z.enum(['RTE', 'NFD']), 'RTE'),
    syncPeriod: setting('How often it scans; 0 for never.', value.duration, '10s'),
    verbose: setting('Its log level.', value.verbosity, 1),
    fingerprints: toggle("Publish pod fingerprints, which the scheduler's cache needs.", true),
    notify: toggle('Make RTE scan whenever /run/rte/notify is touched.'),
    maxUnavailable: setting('How many nodes a rolling update takes at a time.', value.portion, '10%'),
  }),
  extra: extra('More objects, as with --extra.'),
  api: section(customisation),
  rte: updater('tas-topology-updater'),
  nfd: updater('tas-nfd'),
  scheduler: section({
    ...workload('tas-scheduler', 'system-cluster-critical'),
    profileName: setting('The `schedulerName` that pods use.', value.objectName, 'topology-aware-scheduler'),
    replicas: setting(
      'How many; negative for one for each control-plane node.',
      z.int().check(z.lte(1000)),
      1,
    ),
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
    preemptionMode: optional('Needs a scheduler newer than v0.35.', z.enum(['Disabled', 'Enabled'])),
  }),
});
