import { execFileSync } from 'node:child_process';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Nothing is ever pulled, and a mistake would stay on loopback. */
export const REGISTRY = '127.0.0.1:5000';

/** Loads an image of static busybox with these scripts in /bin. */
export function loadImage(name: string, scripts: Record<string, string> = {}): void {
  const folder = mkdtempSync(join(tmpdir(), 'image-'));
  const shell = (command: string) => execFileSync('sh', ['-ec', command], { cwd: folder, encoding: 'utf8' });
  shell(
    'mkdir -p root/bin; cp "$(command -v busybox)" root/bin/busybox; for name in sh grep sleep; do ln -s busybox root/bin/$name; done',
  );
  for (const [program, script] of Object.entries(scripts))
    writeFileSync(join(folder, 'root/bin', program), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const [digest] = shell('tar -C root -cf layer.tar .; sha256sum layer.tar').split(' ');
  const architecture = process.arch === 'x64' ? 'amd64' : process.arch;
  const config = {
    os: 'linux',
    architecture,
    config: { Env: ['PATH=/bin'], Entrypoint: ['sleep', '2147483647'] },
    rootfs: { type: 'layers', diff_ids: [`sha256:${digest ?? ''}`] },
  };
  writeFileSync(join(folder, 'config.json'), JSON.stringify(config));
  writeFileSync(
    join(folder, 'manifest.json'),
    JSON.stringify([{ Config: 'config.json', RepoTags: [`${REGISTRY}/${name}`], Layers: ['layer.tar'] }]),
  );
  shell(
    'tar -cf image.tar layer.tar config.json manifest.json; ctr --namespace k8s.io images import image.tar',
  );
}
