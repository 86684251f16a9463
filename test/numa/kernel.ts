import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { unpackFromDebian } from '../cluster/packages.js';
import { cacheFolder } from '../cluster/programs.js';

/** It has NVMe and ext4 built in, so it needs no initramfs. */
const META_PACKAGE = 'linux-image-cloud-amd64';
/** Each comes after those that it needs. */
const MODULES =
  'virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci failover net_failover virtio_net overlay llc stp bridge veth';

export interface Kernel {
  readonly image: string;
  /** The files to load, in order. */
  readonly modules: readonly string[];
}

/** Unpacks Debian's kernel without installing it. The meta-package names the package of the current version. */
function install(folder: string): void {
  console.error(`Unpacking Debian's ${META_PACKAGE} into ${folder}.`);
  rmSync(folder, { recursive: true, force: true });
  unpackFromDebian(folder, [META_PACKAGE], process.env, { dependencies: true });
  writeFileSync(join(folder, 'complete'), '');
}

/** The guest's kernel, which is fetched on first use. */
export function findKernel(): Kernel {
  const folder = cacheFolder(META_PACKAGE);
  if (!existsSync(join(folder, 'complete'))) install(folder);
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((path) => join(folder, path));
  const image = files.find((path) => path.includes('/boot/vmlinuz-'));
  if (!image) throw new Error(`${folder} holds no kernel. Delete that folder, and run the tests again.`);
  // Some kernels have some of these built in.
  const modules = MODULES.split(' ').flatMap((name) =>
    files.filter((path) => path.replace(/\.xz$/, '').endsWith(`/${name}.ko`)),
  );
  return { image, modules };
}
