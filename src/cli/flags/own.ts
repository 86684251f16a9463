import { flag } from './flag.js';

const selector = flag('-l, --selector LABELS', '', 'only nodes with these labels');
const from = flag('--from FILE', '', 'read this file from "tasd snapshot", not the cluster');
const dryRun = flag('--dry-run', '', 'show what would happen, and write nothing');
const allowReboot = flag(
  '--allow-reboot',
  '*.allowReboot',
  'allow a MachineConfig change, which reboots nodes',
);

const deleteData = flag(
  '--delete-data',
  '',
  'also delete volumes, and other content that no revision can restore',
);
const allowStranded = flag(
  '--allow-stranded',
  '',
  'remove or rename the scheduler although workloads name it',
);

const planning = [
  flag('--adopt', 'deploy.adopt', 'take over an install by kubectl or by k8stopologyawareschedwg/deployer'),
  flag('--replace-updater', 'deploy.replaceUpdater', "remove tasd's other updater"),
  flag('--force-conflicts', 'deploy.forceConflicts', 'take back fields that others changed'),
  flag('--recreate', 'deploy.recreate', 'recreate an object whose immutable field changes'),
  flag('--allow-empty', 'deploy.allowEmpty', 'accept an updater that matches no node'),
  allowReboot,
  deleteData,
];

const reuse = flag('--reuse-config', '', 'start from the installed config, not the defaults');

const skipKubelets = flag(
  '--skip-kubelets',
  '',
  'status asks no kubelet, and so needs no right to nodes/proxy',
);
const pool = flag('--pool NAME', '', 'only this pool; repeatable', { repeats: true });

export const FLEET_FLAGS = [
  flag('--contexts A,B', '', 'run on each of these contexts', { repeats: true }),
  flag('--fleet FILE', '', 'run on the clusters of this fleet file'),
  flag('--parallel N', '', 'how many clusters at a time (default 8)'),
];

export const OWN_FLAGS = {
  status: [
    pool,
    from,
    skipKubelets,
    flag('--serve ADDRESS', '', 'serve metrics there, such as :9090, checking every 30s or --wait-interval'),
  ],
  snapshot: [selector, reuse],
  rbac: [
    flag('--service-account NAMESPACE/NAME', '', 'also print bindings for this account'),
    skipKubelets,
    reuse,
  ],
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
    allowStranded,
  ],
  remove: [
    dryRun,
    pool,
    deleteData,
    allowStranded,
    flag('--keep-topology', 'remove.keepTopology', "keep the updater's NodeResourceTopology objects"),
    flag('--force', 'remove.force', 'delete the CRD even though it is in use'),
    flag(
      '--adopt',
      'remove.adopt',
      'also remove an install by kubectl or by k8stopologyawareschedwg/deployer',
    ),
    allowReboot,
  ],
  render: [
    reuse,
    flag('--show-secrets', '', "with --reuse-config, print the stored Secrets' values"),
    pool,
    flag('--helm-chart DIR', '', 'write a Helm chart'),
    flag('--output-dir DIR', '', 'write one file an object, and a kustomization.yaml'),
  ],
  validate: [
    selector,
    pool,
    from,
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
