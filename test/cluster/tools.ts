// The programs that the tests need beside the control plane. None of them is installed as root.
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { messageOf } from '../../src/base/errors.js';
import { type Environment, installFromConda, unpackFromDebian } from './packages.js';
import { cacheFolder } from './programs.js';
import { downloadHelm, downloadPromtool, OFFICIAL, type Sources } from './releases.js';

/** One way to put a program into the `bin` folder of a prefix. It throws if it cannot. */
type Way = (prefix: string, env: Environment, sources: Sources) => void | Promise<void>;

const conda =
  (name: string): Way =>
  (prefix, env) => {
    const failure = installFromConda(prefix, [name], env);
    if (failure) throw new Error(failure);
  };

/** Debian builds its programs for /usr, so a script starts this one with the folders of the unpacked copy. */
const debian =
  (program: string, packages: string[], prepare?: (root: string) => void): Way =>
  (prefix, env) => {
    const root = join(prefix, 'debian');
    unpackFromDebian(root, packages, env);
    prepare?.(root);
    const script = [
      '#!/bin/sh',
      'root="${0%/*}/../debian"',
      'for folder in "$root"/usr/lib/*-linux-*; do export LD_LIBRARY_PATH="$folder"; done',
      `ZDOTDIR="$root" exec "$root/${existsSync(join(root, 'bin', program)) ? '' : 'usr/'}bin/${program}" "$@"`,
    ];
    mkdirSync(join(prefix, 'bin'));
    writeFileSync(join(prefix, 'bin', program), `${script.join('\n')}\n`, { mode: 0o755 });
  };

/** zsh takes the folders of its modules and functions from a startup file. */
function relocateZsh(root: string): void {
  const lines = ['module_path=($ZDOTDIR/usr/lib/*/zsh/*(/))', 'fpath=($ZDOTDIR/usr/share/zsh/functions/**/)'];
  writeFileSync(join(root, '.zshenv'), `${lines.join('\n')}\n`);
}

const helm = (major: 3 | 4): Way[] => [
  conda(`kubernetes-helm=${major}`),
  (prefix, _env, sources) => downloadHelm(join(prefix, 'bin'), major, sources),
];

/** The ways to get each tool, in the order in which they are tried. */
const TOOLS = {
  'helm-3': helm(3),
  'helm-4': helm(4),
  // The Prometheus of conda-forge has no promtool.
  promtool: [
    debian('promtool', ['prometheus']),
    (prefix, _env, sources) => downloadPromtool(join(prefix, 'bin'), sources),
  ],
  zsh: [conda('zsh'), debian('zsh', ['zsh', 'zsh-common'], relocateZsh)],
  fish: [conda('fish'), debian('fish', ['fish', 'fish-common', 'libpcre2-32-0'])],
} satisfies Record<string, Way[]>;

/** The folder with a tool's program, which is installed on first use. */
export async function installTool(
  name: keyof typeof TOOLS,
  env: Environment = process.env,
  sources: Sources = OFFICIAL,
): Promise<string> {
  const prefix = cacheFolder(name, env);
  const [bin, program] = [join(prefix, 'bin'), name.replace(/-\d$/, '')];
  if (existsSync(join(bin, program))) return bin;

  console.error(`Installing ${name} into ${prefix}.`);
  const failures: string[] = [];
  for (const way of TOOLS[name]) {
    rmSync(prefix, { recursive: true, force: true });
    try {
      await way(prefix, env, sources);
      return bin;
    } catch (error) {
      failures.push(messageOf(error).trim());
    }
  }
  rmSync(prefix, { recursive: true, force: true });
  throw new Error(
    `Cannot install ${name}: ${failures.join('; ')}. docs/contributing.md says how to give your own.`,
  );
}

/** Installs the tools that this machine lacks, and returns a PATH with the shells and promtool on it. */
export async function installTools(env: Environment = process.env): Promise<string> {
  for (const major of [3, 4] as const)
    if (!env[`TASD_TEST_HELM_${major}`]) await installTool(`helm-${major}`, env);
  const path = env.PATH?.split(delimiter) ?? [];
  for (const name of ['promtool', 'zsh', 'fish'] as const)
    if (!path.some((folder) => existsSync(join(folder, name)))) path.push(await installTool(name, env));
  return path.join(delimiter);
}
