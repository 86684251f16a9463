import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export type Environment = Record<string, string | undefined>;

/** Installs conda-forge packages with the first installer on PATH. Returns why not, if it could not. */
export function installFromConda(
  prefix: string,
  packages: string[],
  env: Environment = process.env,
): string | undefined {
  for (const installer of ['micromamba', 'mamba', 'conda']) {
    const args = [
      'create',
      '--yes',
      '--quiet',
      '--prefix',
      prefix,
      '--override-channels',
      '--channel',
      'conda-forge',
      ...packages,
    ];
    const { error, status, stderr } = spawnSync(installer, args, { env, encoding: 'utf8' });
    if (!error)
      return status === 0
        ? undefined
        : `${installer} failed: ${stderr.trim().split('\n').slice(-3).join(' ')}`;
  }
  return 'none of micromamba, mamba and conda is on PATH';
}

/**
 * Unpacks packages of this machine's Debian or Ubuntu into `root`. Apt gets folders of its own, so it needs no root.
 * With `dependencies`, it also unpacks the packages that they depend on directly.
 */
export function unpackFromDebian(
  root: string,
  packages: string[],
  env: Environment,
  { dependencies = false } = {},
): void {
  const cwd = join(root, 'apt');
  mkdirSync(join(cwd, 'lists/partial'), { recursive: true });
  const settings = [
    `Dir::State::Lists "${cwd}/lists";`,
    `Dir::Cache "${cwd}";`,
    // These hooks would act on the system's own lists and caches.
    '#clear APT::Update;',
  ];
  writeFileSync(join(cwd, 'apt.conf'), `${settings.join('\n')}\n`);
  const call = (program: string, ...args: string[]) =>
    execFileSync(program, args, { cwd, env, stdio: 'pipe', encoding: 'utf8' });
  call('apt-get', '--config-file', 'apt.conf', '-qq', 'update');
  const relations = dependencies
    ? call('apt-cache', '--config-file', 'apt.conf', 'depends', ...packages)
    : '';
  const needed = relations.match(/(?<=^ +Depends: )\S+/gm) ?? [];
  call('apt-get', '--config-file', 'apt.conf', '-qq', 'download', ...packages, ...needed);
  for (const file of readdirSync(cwd).filter((name) => name.endsWith('.deb')))
    call('dpkg-deb', '--extract', file, root);
  rmSync(cwd, { recursive: true });
}
