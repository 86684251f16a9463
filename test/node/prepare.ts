import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { findPrograms } from '../cluster/programs.js';
import { CNI_PLUGINS } from './real-node.js';

// Checks the machine and installs the control plane, while there still is a network.
function refuse(message: string): never {
  console.error(`npm run test:node ${message}`);
  process.exit(1);
}

if (process.platform !== 'linux' || process.getuid?.() !== 0)
  refuse('starts a real kubelet, which needs root on Linux. "npm test" needs neither.');
const isMissing = (program: string) => spawnSync('sh', ['-c', `command -v ${program}`]).status !== 0;
const missing = [
  'containerd',
  'ctr',
  'runc',
  'busybox',
  'ip',
  'unshare',
  'findmnt',
  `${CNI_PLUGINS}/bridge`,
].filter(isMissing);
if (missing.length > 0)
  refuse(
    `needs ${missing.join(', ')}. On Debian: apt-get install containerd runc containernetworking-plugins busybox-static iproute2`,
  );
if (!existsSync(join(await findPrograms(), 'kubelet')))
  refuse("needs a kubelet beside the control plane's programs, as conda-forge's package has.");
