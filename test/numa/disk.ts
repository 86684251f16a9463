import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { SERVICE_ADDRESS } from '../cluster/certificates.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { ROOT } from '../cluster/run.js';
import { CNI_PLUGINS, containerdConfig, KUBELET_DIR, POD_NETWORK } from '../node/configs.js';
import type { Kernel } from './kernel.js';

export const CLIENT_CA = '/etc/kubernetes/ca.crt';
export const RUNTIME = ['containerd', 'containerd-shim-runc-v2', 'ctr', 'runc'];
const SCRIPTS = `${ROOT}test/numa/guest`;
const FOLDERS = ['/dev', '/proc', '/sys', '/run', '/tmp', '/root', '/var/log', KUBELET_DIR];

function which(program: string): string {
  return execFileSync('sh', ['-c', `command -v ${program}`], { encoding: 'utf8' }).trim();
}

function librariesOf(programs: readonly string[]): string[] {
  // ldd fails for a static program, which needs none.
  const listing = execFileSync('sh', ['-c', 'ldd "$@" || true', 'sh', ...programs], { encoding: 'utf8' });
  return listing.match(/\/\S+(?= \(0x)/g) ?? [];
}

/** The files of this machine that the guest gets, by their paths there. */
function copies(plane: ControlPlane, { modules }: Kernel): Record<string, string> {
  const programs = [...RUNTIME.map(which), join(plane.bin, 'kubelet')];
  const plugins = ['bridge', 'host-local', 'loopback'].map((name) => join(CNI_PLUGINS, name));
  const scripts = readdirSync(SCRIPTS).map((name) => join(SCRIPTS, name));
  return Object.fromEntries([
    ['/bin/busybox', which('busybox')],
    [CLIENT_CA, join(plane.directory, 'ca.crt')],
    [
      '/etc/kubernetes/kubelet.conf',
      plane.kubeconfigFor({ cluster: { server: `https://${SERVICE_ADDRESS}` } }),
    ],
    ...[...programs, ...scripts].map((path) => [`/usr/local/bin/${basename(path)}`, path]),
    ...[...plugins, ...librariesOf([...programs, ...plugins])].map((path) => [path, path]),
    // The guest loads them in the order of their names.
    ...modules.map((path, index) => [`/lib/modules/${10 + index}.ko`, path]),
  ]) as Record<string, string>;
}

const TEXTS = {
  '/etc/containerd/config.toml': containerdConfig('/etc/cni/net.d'),
  '/etc/cni/net.d/pods.conflist': POD_NETWORK,
  '/etc/passwd': 'root:x:0:0::/root:/bin/sh\n',
  '/etc/group': 'root:x:0:\n',
  '/etc/hosts': '127.0.0.1 localhost\n',
  '/etc/resolv.conf': '',
  '/etc/os-release': 'PRETTY_NAME="tasd test machine"\n',
  '/etc/machine-id': `${'1'.repeat(32)}\n`,
};

/** Makes the guest's root disk from this machine's programs, and gives its path. */
export function makeDisk(plane: ControlPlane, kernel: Kernel): string {
  const [root, disk] = [join(plane.directory, 'root'), join(plane.directory, 'disk')];
  const place = (path: string) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    return join(root, path);
  };
  for (const folder of FOLDERS) mkdirSync(place(folder));
  for (const [path, source] of Object.entries(copies(plane, kernel))) copyFileSync(source, place(path));
  for (const [path, text] of Object.entries(TEXTS)) writeFileSync(place(path), text);
  execFileSync('mke2fs', ['-q', '-t', 'ext4', '-O', '^has_journal', '-d', root, disk, '4G']);
  rmSync(root, { recursive: true });
  return disk;
}
