// Flags that several commands list as their own.
import { flag } from './flag.js';

export const selector = flag('-l, --selector LABELS', '', 'only nodes with these labels; repeatable', {
  repeats: true,
});
export const from = flag('--from PATH', '', 'read this snapshot, file or folder, not the cluster', {
  single: true,
  repeats: true,
});
export const dryRun = flag('--dry-run', '', 'show what would happen, and write nothing');
export const allowReboot = (section: 'deploy' | 'remove') =>
  flag('--allow-reboot', `${section}.allowReboot`, 'allow a MachineConfig change, which reboots nodes');

export const deleteData = flag(
  '--delete-data',
  '',
  'also delete volumes, and other content that no revision can restore',
);
export const allowStranded = flag(
  '--allow-stranded',
  '',
  'remove or rename the scheduler, or take nodes from it, although workloads need it',
);

export const planning = [
  flag('--adopt', 'deploy.adopt', 'take over an install by kubectl or by k8stopologyawareschedwg/deployer'),
  flag('--take-ownership', '', 'with --adopt, also take objects from Helm, Flux or Argo CD'),
  flag('--replace-updater', 'deploy.replaceUpdater', "remove tasd's other updater"),
  flag('--force-conflicts', 'deploy.forceConflicts', 'take back fields that others changed'),
  flag('--recreate', 'deploy.recreate', 'recreate an object whose immutable field changes'),
  flag('--allow-empty', 'deploy.allowEmpty', 'accept an updater that matches no node'),
  allowReboot('deploy'),
  deleteData,
];

export const reuse = flag('--reuse-config', '', 'start from the installed config, not the defaults');

export const skipKubelets = flag(
  '--skip-kubelets',
  '',
  'status asks no kubelet, and so needs no right to nodes/proxy',
);
export const pool = flag('--pool NAME', '', 'only this pool; repeatable', { repeats: true });

export const FLEET_FLAGS = [
  flag('--contexts A,B', '', 'run on each of these contexts', { repeats: true }),
  flag('--fleet FILE', '', 'run on the clusters of this fleet file'),
  flag('--wave N', '', 'with --fleet, only this wave; repeatable', { repeats: true }),
  flag('--cluster NAME', '', 'with --fleet, only this cluster; repeatable', { repeats: true }),
  flag('--parallel N', '', 'how many clusters at a time (default 8)'),
];

export const DEPLOY_FLAGS = [
  dryRun,
  pool,
  reuse,
  flag('--reset-config', '', 'go back to the defaults, although the config is protected'),
  flag('--atomic', 'deploy.atomic', 'wait, and undo the run if it fails'),
  flag('--canary N|P%', 'deploy.canary', 'try a changed updater on this many nodes first'),
  flag('--canary-soak TIME', 'deploy.canarySoak', 'how long the canary must stay healthy (default 5s)'),
  ...planning,
  allowStranded,
];
