export interface Flag {
  readonly name: string;
  readonly short?: string;
  readonly alias?: string;
  /** The placeholder of its value. A flag without one is a boolean, which also takes =true and =false. */
  readonly value?: string;
  readonly help: string;
  /** The settings of tasd.yaml that it sets. `*` stands for the command's own section. */
  readonly sets?: readonly string[];
  readonly repeats?: boolean;
  /** Shown as --no-NAME. */
  readonly negated?: boolean;
  /** Offered by completion. */
  readonly choices?: readonly string[];
}

function flag(spelling: string, sets: string, help: string, more: Partial<Flag> = {}): Flag {
  const [, short, negation, name = '', value] =
    /^(?:-(\w), )?--(no-)?([-\w]+)(?: (.+))?$/.exec(spelling) ?? [];
  const choices =
    value && /^[a-z][-a-z|]+$/i.test(value) && value.includes('|') ? value.split('|') : undefined;
  const settings = sets ? sets.split(' ') : undefined;
  return { name, short, value, help, sets: settings, negated: !!negation, choices, ...more };
}

/** Every command accepts these groups, as the predecessor's did; its help shows those that matter to it. */
export const SHARED_FLAGS = {
  Cluster: [
    flag('--kubeconfig FILE', 'cluster.kubeconfig', 'the kubeconfig to use'),
    flag('--context NAME', 'cluster.context', 'the context to use'),
    flag('-f, --config FILE', '', 'a tasd.yaml, or - for stdin; a later one overrides', { repeats: true }),
    flag('--set PATH=VALUE', '', 'any setting of tasd.yaml; repeatable', { repeats: true }),
  ],
  Output: [
    flag('-o, --output FORMAT', '', 'text or json; yaml or json for render and config', {
      choices: ['text', 'json', 'yaml'],
    }),
    flag('-J, --json', '', 'the same as -o json'),
    flag('-q, --quiet', '', 'show no progress'),
    flag('-v, --verbose N', '', '0 is quiet; 4 logs every request (default 1)'),
    flag('--no-color', '', 'use no colour; NO_COLOR does the same'),
  ],
  Waiting: [
    flag('-W, --wait', 'wait.enabled', 'wait until the objects are ready, or gone'),
    flag('-T, --wait-timeout TIME', 'wait.timeout', 'one deadline for the run; also --timeout (default 5m)', {
      alias: 'timeout',
    }),
    flag(
      '-E, --wait-interval TIME',
      'wait.interval',
      'how often to poll where a watch is forbidden (default 2s)',
    ),
    flag('--max-unready N|P%', 'wait.maxUnready', 'nodes that may stay without a ready updater'),
  ],
  Stack: [
    flag(
      '-P, --platform KIND:VERSION',
      'cluster.platform',
      'such as kubernetes:v1.34 or openshift:v4.18 (default: detected)',
    ),
    flag(
      '--distribution NAME',
      'cluster.distribution',
      'kubeadm, k3s, rke2, k0s, microk8s, eks, gke, aks or talos (default: detected)',
    ),
    flag('--extra FILE', 'extra', 'more manifests, from a file or folder; repeatable', { repeats: true }),
    flag('--image-registry HOST', 'images.registry', 'a mirror for the built-in images'),
    flag('--image-pull-secret NAME', 'images.pullSecrets', 'a pull secret; repeatable', { repeats: true }),
    flag('--pull-if-not-present', 'images.pullPolicy', 'pull an image only if the node lacks it'),
    flag('--no-network-policies', 'networkPolicy.enabled', 'leave out the NetworkPolicies'),
    flag(
      '--api-server-port PORT',
      'networkPolicy.apiServerPorts',
      'a port that the NetworkPolicies open; repeatable (default: detected)',
      { repeats: true },
    ),
    flag('--metrics', 'metrics.enabled', 'serve Prometheus metrics'),
  ],
  Updater: [
    flag('--updater-type RTE|NFD', 'updater.type', 'what all and topology-updater mean (default RTE)'),
    flag(
      '--node-selector KEY=VALUE',
      'rte.nodeSelector nfd.nodeSelector',
      'run only on nodes with this label; repeatable',
      { repeats: true },
    ),
    flag(
      '--toleration TAINT',
      'rte.tolerations nfd.tolerations',
      'KEY[=VALUE][:EFFECT], or * for all; repeatable',
      { repeats: true },
    ),
    flag('--kubelet-dir DIR', 'kubelet.dir', "the kubelet's root directory on the nodes"),
    flag('--kubelet-config-path PATH', 'kubelet.configPath', "the kubelet's config file on the nodes"),
    flag(
      '--kubelet-policy-source FROM',
      'kubelet.policySource',
      "where RTE's policy comes from: auto (default), file or configz",
      { choices: ['auto', 'file', 'configz'] },
    ),
    flag(
      '--topology-manager-policy NAME',
      'kubelet.topologyManagerPolicy',
      'the policy that RTE publishes; give the scope too',
      { choices: ['none', 'best-effort', 'restricted', 'single-numa-node'] },
    ),
    flag('--topology-manager-scope NAME', 'kubelet.topologyManagerScope', 'container or pod', {
      choices: ['container', 'pod'],
    }),
    flag('--updater-sync-period TIME', 'updater.syncPeriod', 'how often it scans (default 10s)'),
    flag('--updater-verbose N', 'updater.verbose', 'its log level (default 1)'),
    flag('--updater-pfp-enable', 'updater.fingerprints', 'publish pod fingerprints (default true)'),
    flag('--updater-notif-enable', 'updater.notify', 'make RTE scan when its notify file is touched'),
    flag('--rte-config-file FILE', 'rte.config', "RTE's own configuration file"),
    flag('--updater-scc v1|v2', 'openshift.scc', 'OpenShift: the SCC (default: by version)', {
      choices: ['v1', 'v2'],
    }),
    flag(
      '--updater-custom-selinux-policy',
      'openshift.selinuxPolicy',
      'OpenShift: install the policy (default: by version)',
    ),
    flag('--updater-cri-hooks-enable', 'openshift.criHooks', 'OpenShift: install the CRI-O hook'),
  ],
  Scheduler: [
    flag('-R, --replicas N', 'scheduler.replicas', 'negative for one a control-plane node (default 1)'),
    flag('--sched-profile-name NAME', 'scheduler.profileName', 'the schedulerName that pods use'),
    flag(
      '--sched-scoring TYPE',
      'scheduler.scoring.type',
      'LeastAllocated (default), MostAllocated, BalancedAllocation, LeastNUMANodes or None',
      { choices: ['LeastAllocated', 'MostAllocated', 'BalancedAllocation', 'LeastNUMANodes', 'None'] },
    ),
    flag('--sched-scoring-strat-config-file FILE', 'scheduler.scoring', 'YAML with type and resources'),
    flag(
      '--sched-resync-period TIME',
      'scheduler.cache.resyncPeriod',
      'above 0 turns the cache on (default 0)',
    ),
    flag('--sched-cache-params-config-file FILE', 'scheduler.cache', "YAML with the cache's settings"),
    flag(
      '--sched-ctrlplane-affinity',
      'scheduler.controlPlane',
      'require control-plane nodes, or with =false ignore them (default: prefer them)',
    ),
    flag('--sched-leader-elect-resource NS/NAME', 'scheduler.lease', 'its Lease'),
    flag('--sched-verbose N', 'scheduler.verbose', 'its log level (default 4)'),
  ],
} as const;

export type FlagGroup = keyof typeof SHARED_FLAGS;

const selector = flag('-l, --selector LABELS', '', 'only nodes with these labels');
const from = flag(
  '--from FILE',
  '',
  'read "kubectl get nodes,noderesourcetopologies -o yaml" output, not the cluster',
);
const dryRun = flag('--dry-run', '', 'show what would happen, and write nothing');
const allowReboot = flag(
  '--allow-reboot',
  '*.allowReboot',
  'allow a MachineConfig change, which reboots nodes',
);

const planning = [
  flag('--adopt', 'deploy.adopt', 'take over an install by the predecessor or by kubectl'),
  flag('--replace-updater', 'deploy.replaceUpdater', "remove tasd's other updater"),
  flag('--force-conflicts', 'deploy.forceConflicts', 'take back fields that others changed'),
  flag('--recreate', 'deploy.recreate', 'recreate an object whose immutable field changes'),
  flag('--allow-empty', 'deploy.allowEmpty', 'accept an updater that matches no node'),
  allowReboot,
];

const reuse = flag('--reuse-config', '', 'start from the installed config, not from the defaults');

const pool = flag('--pool NAME', '', 'only this pool; repeatable', { repeats: true });

export const FLEET_FLAGS = [
  flag('--contexts A,B', '', 'run on each of these contexts', { repeats: true }),
  flag('--fleet FILE', '', 'run on the clusters of this fleet file'),
  flag('--parallel N', '', 'how many clusters at a time (default 8)'),
];

export const OWN_FLAGS = {
  status: [pool],
  verify: [
    selector,
    pool,
    flag('--all', '', 'try every node that has an updater'),
    flag('--probe-image IMAGE', '', 'an image with sh, grep and sleep'),
    flag('-n, --namespace NAME', '', "where the probes run (default: the scheduler's)"),
  ],
  diff: [pool, reuse, ...planning],
  config: [
    flag('--revision N', '', "get: that revision's config"),
    flag('--show-secrets', '', "get: print Secrets' values"),
  ],
  deploy: [
    dryRun,
    pool,
    reuse,
    flag('--reset-config', '', 'go back to the defaults, although the config is protected'),
    flag('--atomic', 'deploy.atomic', 'wait, and undo the run if it fails'),
    flag('--canary N|P%', 'deploy.canary', 'try a changed updater on this many nodes first'),
    flag('--canary-soak TIME', 'deploy.canarySoak', 'how long the canary must stay healthy (default 5s)'),
    ...planning,
  ],
  remove: [
    dryRun,
    pool,
    flag('--keep-topology', 'remove.keepTopology', "keep the updater's NodeResourceTopology objects"),
    flag('--force', 'remove.force', 'delete the CRD even though it is in use'),
    flag('--adopt', 'remove.adopt', 'also remove an install by the predecessor or by kubectl'),
    allowReboot,
  ],
  render: [reuse, pool, flag('--output-dir DIR', '', 'write one file an object, and a kustomization.yaml')],
  validate: [
    selector,
    pool,
    reuse,
    flag(
      '--kubelet-config FILE',
      '',
      'check the kubelet settings in this file or folder, with no cluster; repeat it for drop-ins',
      { repeats: true },
    ),
  ],
  topology: [selector, pool, from, flag('--all', '', 'draw every node, however many there are')],
  explain: [
    flag('-n, --namespace NAME', '', 'the namespace of KIND/NAME'),
    flag('--count N', '', 'exit 3 unless this many replicas fit together'),
    selector,
    pool,
    from,
  ],
  maintain: [
    selector,
    pool,
    flag('--exec COMMAND', '', 'reconfigures one node; run by the shell on this machine'),
    flag('--max-unavailable N', '', 'nodes at a time, or a percentage (default 1)'),
    flag('--grace-period SECONDS', '', "for evicted pods (default: each pod's own)"),
    flag('--drain-timeout TIME', '', 'for each node; 0 for none (default 15m)'),
    flag('--no-ignore-daemonsets', '', 'stop if a DaemonSet has a pod on the node'),
    flag('--delete-emptydir-data', '', 'evict pods with emptyDir volumes, whose data is lost'),
    flag('--force', '', 'evict pods that have no controller'),
    flag('--always', '', 'do not skip nodes that pass validate'),
    flag('--abort', '', 'uncordon the nodes and clear their records'),
    dryRun,
  ],
  detect: [flag('--control-plane', '', 'count the control-plane nodes')],
  images: [
    reuse,
    pool,
    flag('--probe', '', 'print only the image that verify uses'),
    flag('-r, --raw', '', 'one image a line'),
    flag('-S, --sha', 'images.digests', 'use digests where they are known'),
  ],
  version: [flag('--full', '', 'the version and the commit'), flag('--hash', '', 'the commit')],
} as const;

/** As in help: "-W, --wait" or "--extra <FILE>". */
export function spelling({ name, short, value, negated }: Flag): string {
  return `${short ? `-${short}, ` : ''}--${negated ? 'no-' : ''}${name}${value ? ` <${value}>` : ''}`;
}
