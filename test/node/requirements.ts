import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { findPrograms } from '../cluster/programs.js';
import { CNI_PLUGINS } from './configs.js';

/** What an npm script needs besides what every real kubelet does. */
export interface Requirements {
  readonly script: string;
  readonly programs: readonly string[];
  /** The Debian packages that have those programs. */
  readonly packages?: readonly string[];
  readonly architecture?: NodeJS.Architecture;
}

const PROGRAMS = ['containerd', 'ctr', 'runc', 'busybox', 'curl', 'ip', 'unshare', `${CNI_PLUGINS}/bridge`];
const PACKAGES = ['containerd', 'runc', 'containernetworking-plugins', 'busybox-static', 'curl', 'iproute2'];

const isMissing = (program: string) => spawnSync('sh', ['-c', `command -v ${program}`]).status !== 0;

/** Installs the control plane, and ends the process if this machine cannot run a real kubelet beside it. */
export async function requireMachine({
  script,
  programs,
  packages = [],
  architecture,
}: Requirements): Promise<void> {
  const refuse = (message: string) => {
    console.error(`npm run ${script} ${message}`);
    process.exit(1);
  };
  if (process.platform !== 'linux' || process.getuid?.() !== 0)
    refuse('starts a real kubelet, which needs root on Linux. "npm test" needs neither.');
  if (architecture && process.arch !== architecture)
    refuse(`runs this machine's programs in its guest, so it needs an ${architecture} machine.`);
  const missing = [...new Set([...PROGRAMS, ...programs])].filter(isMissing);
  if (missing.length > 0)
    refuse(`needs ${missing.join(', ')}. On Debian: apt-get install ${[...PACKAGES, ...packages].join(' ')}`);
  if (!existsSync(join(await findPrograms(), 'kubelet')))
    refuse("needs a kubelet beside the control plane's programs, as conda-forge's package has.");
}
