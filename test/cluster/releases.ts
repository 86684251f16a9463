import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';

export interface Sources {
  readonly kubernetes: string;
  readonly etcd: string;
}

export const OFFICIAL: Sources = {
  kubernetes: 'https://dl.k8s.io/release',
  etcd: 'https://github.com/etcd-io/etcd/releases/download',
};
const ETCD_VERSION = 'v3.5.21';

async function download(url: string): Promise<Buffer> {
  const response = await fetch(url, { signal: AbortSignal.timeout(600_000) });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}

/** A checksum file holds one bare sum, or a line of "sum name" for each file. */
async function verified(url: string, sumsUrl: string): Promise<Buffer> {
  const [bytes, sums] = await Promise.all([download(url), download(sumsUrl)]);
  const lines = sums
    .toString()
    .trim()
    .split('\n')
    .map((line) => line.trim().split(/\s+\*?/));
  const [expected] = lines.find(([, name]) => name === undefined || url.endsWith(`/${name}`)) ?? [];
  if (createHash('sha256').update(bytes).digest('hex') !== expected)
    throw new Error(`the checksum of ${url} does not match`);
  return bytes;
}

/** Downloads the projects' own releases into `bin`, and checks each against its published checksum. */
export async function downloadReleases(bin: string, version: string, sources: Sources): Promise<void> {
  if (process.platform !== 'linux') throw new Error('Kubernetes publishes its servers for Linux only');
  const arch = process.arch === 'x64' ? 'amd64' : process.arch;
  for (const name of ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl']) {
    const url = `${sources.kubernetes}/v${version}/bin/linux/${arch}/${name}`;
    await writeFile(join(bin, name), await verified(url, `${url}.sha256`), { mode: 0o755 });
  }
  const [base, folder] = [`${sources.etcd}/${ETCD_VERSION}`, `etcd-${ETCD_VERSION}-linux-${arch}`];
  const input = await verified(`${base}/${folder}.tar.gz`, `${base}/SHA256SUMS`);
  execFileSync('tar', ['-xzf', '-', '-C', bin, '--strip-components=1', `${folder}/etcd`], { input });
}
