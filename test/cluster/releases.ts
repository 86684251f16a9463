import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

export interface Sources {
  readonly kubernetes: string;
  readonly etcd: string;
  readonly helm: string;
  readonly prometheus: string;
}

export const OFFICIAL: Sources = {
  kubernetes: 'https://dl.k8s.io/release',
  etcd: 'https://github.com/etcd-io/etcd/releases/download',
  helm: 'https://get.helm.sh',
  prometheus: 'https://github.com/prometheus/prometheus/releases/download',
};
const ETCD_VERSION = 'v3.5.21';
const HELM_VERSIONS = { 3: 'v3.19.0', 4: 'v4.2.0' };
const PROMETHEUS_VERSION = '3.5.0';
const arch = process.arch === 'x64' ? 'amd64' : process.arch;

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

/** Takes one program out of an archive that has it in a top folder. */
async function unpack(bin: string, input: Buffer, path: string): Promise<void> {
  await mkdir(bin, { recursive: true });
  execFileSync('tar', ['-xzf', '-', '-C', bin, '--strip-components=1', path], { input });
}

/** Downloads the projects' own releases into `bin`, and checks each against its published checksum. */
export async function downloadReleases(bin: string, version: string, sources: Sources): Promise<void> {
  if (process.platform !== 'linux') throw new Error('Kubernetes publishes its servers for Linux only');
  for (const name of ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl']) {
    const url = `${sources.kubernetes}/v${version}/bin/linux/${arch}/${name}`;
    await writeFile(join(bin, name), await verified(url, `${url}.sha256`), { mode: 0o755 });
  }
  const [base, folder] = [`${sources.etcd}/${ETCD_VERSION}`, `etcd-${ETCD_VERSION}-linux-${arch}`];
  await unpack(bin, await verified(`${base}/${folder}.tar.gz`, `${base}/SHA256SUMS`), `${folder}/etcd`);
}

export async function downloadHelm(bin: string, major: 3 | 4, sources: Sources): Promise<void> {
  const folder = `${process.platform}-${arch}`;
  const url = `${sources.helm}/helm-${HELM_VERSIONS[major]}-${folder}.tar.gz`;
  await unpack(bin, await verified(url, `${url}.sha256sum`), `${folder}/helm`);
}

export async function downloadPromtool(bin: string, sources: Sources): Promise<void> {
  const base = `${sources.prometheus}/v${PROMETHEUS_VERSION}`;
  const folder = `prometheus-${PROMETHEUS_VERSION}.${process.platform}-${arch}`;
  await unpack(
    bin,
    await verified(`${base}/${folder}.tar.gz`, `${base}/sha256sums.txt`),
    `${folder}/promtool`,
  );
}
