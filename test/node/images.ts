import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { schedulerRelease } from '../../src/stack/components/parts/scheduler-releases.js';
import { KUBERNETES_MINOR } from '../cluster/programs.js';

/** Nothing is ever pulled, and a mistake would stay on loopback. */
export const REGISTRY = '127.0.0.1:5000';

/** An image of static busybox with all its applets. It sleeps unless it is given a command. */
export interface Image {
  /** Its name and tag, without the registry. */
  readonly name: string;
  /** Shell scripts for /bin, by their names. */
  readonly scripts?: Readonly<Record<string, string>>;
  /** The paths of static programs for /bin, by their names there. */
  readonly programs?: Readonly<Record<string, string>>;
  /** Whether it has this machine's curl. */
  readonly curl?: boolean;
}

const IDLE = 'trap exit TERM; sleep 2147483647 & wait';

/** The image of pod sandboxes, which also serves any pod that a test makes. */
export const PAUSE: Image = { name: 'pause:1' };
export const PROBE: Image = { name: 'e2e-test-images/busybox:1.36.1-1' };
/** RTE and the scheduler, as programs that do nothing. RTE only logs what its init container has found. */
export const IDLE_STACK: readonly Image[] = [
  {
    name: 'k8stopologyawareschedwg/resource-topology-exporter:v0.24.0',
    scripts: { 'resource-topology-exporter': `cat /kubelet-policy/config.yaml; ${IDLE}` },
    curl: true,
  },
  {
    name: `scheduler-plugins/kube-scheduler:${schedulerRelease(KUBERNETES_MINOR, () => undefined).tag}`,
    scripts: { 'kube-scheduler': IDLE },
  },
];

function shell(cwd: string, command: string): string {
  return execFileSync('sh', ['-ec', command], { cwd, encoding: 'utf8' });
}

/** Packs a folder as a layer, and gives the layer's digest. The same files always give the same layer. */
function pack(folder: string, layer: string): string {
  const tar = `tar --sort=name --mtime=@0 --remove-files -C ${layer} -cf ${layer}.tar bin`;
  return `sha256:${shell(folder, `${tar}; sha256sum ${layer}.tar`).slice(0, 64)}`;
}

function packBusybox(folder: string): string {
  shell(folder, 'mkdir -p base/bin; cp "$(command -v busybox)" base/bin/busybox');
  shell(join(folder, 'base/bin'), 'busybox --list | grep -vx busybox | xargs -n 1 busybox ln -s busybox');
  return pack(folder, 'base');
}

/** curl is no static program, so it comes with its libraries, and starts through their loader. */
function addCurl(bin: string): void {
  mkdirSync(join(bin, 'lib'));
  const program = shell(bin, 'command -v curl').trim();
  const libraries = shell(bin, `ldd ${program}`).match(/\/\S+(?= \(0x)/g) ?? [];
  for (const path of [program, ...libraries]) copyFileSync(path, join(bin, 'lib', basename(path)));
  const loader = basename(libraries.find((path) => basename(path).startsWith('ld-')) ?? '');
  const script = `#!/bin/sh\nexec /bin/lib/${loader} --library-path /bin/lib /bin/lib/curl "$@"\n`;
  writeFileSync(join(bin, 'curl'), script, { mode: 0o755 });
}

/** Writes an image's own layer and its config, and gives its entry in the archive's manifest. */
function addImage(
  folder: string,
  base: string,
  layer: string,
  { name, scripts = {}, programs = {}, curl }: Image,
) {
  const bin = join(folder, layer, 'bin');
  mkdirSync(bin, { recursive: true });
  for (const [program, script] of Object.entries(scripts))
    writeFileSync(join(bin, program), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  for (const [program, path] of Object.entries(programs)) copyFileSync(path, join(bin, program));
  if (curl) addCurl(bin);
  const config = {
    os: 'linux',
    architecture: process.arch === 'x64' ? 'amd64' : process.arch,
    config: { Env: ['PATH=/bin'], Entrypoint: ['sh', '-c', IDLE] },
    rootfs: { type: 'layers', diff_ids: [base, pack(folder, layer)] },
  };
  writeFileSync(join(folder, `${layer}.json`), JSON.stringify(config));
  return { Config: `${layer}.json`, RepoTags: [`${REGISTRY}/${name}`], Layers: ['base.tar', `${layer}.tar`] };
}

/** What `ctr images import` takes. */
export function imageArchive(images: readonly Image[]): Buffer {
  const folder = mkdtempSync(join(tmpdir(), 'images-'));
  try {
    const base = packBusybox(folder);
    const manifest = images.map((image, index) => addImage(folder, base, `image-${index}`, image));
    writeFileSync(join(folder, 'manifest.json'), JSON.stringify(manifest));
    shell(folder, 'tar -cf archive *.tar *.json');
    return readFileSync(join(folder, 'archive'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
