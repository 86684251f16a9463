import { type ChildProcess, spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CLI = `${ROOT}bin/tasd.js`;

export interface Outcome {
  /** Null if a signal killed it. */
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
  readonly stdout: string;
  readonly stderr: string;
  readonly ms: number;
}

export interface RunOptions {
  readonly env?: Record<string, string | undefined>;
  readonly input?: string | Buffer;
  readonly cwd?: string;
}

export type Running = Promise<Outcome> & { readonly child: ChildProcess; readonly stderr: () => string };

/** Runs a program in a bare environment, in which it cannot find the user's own kubeconfig. */
export function run(program: string, args: readonly string[], { env, input, cwd }: RunOptions = {}): Running {
  const started = performance.now();
  const child = spawn(program, args, { cwd, env: { PATH: process.env.PATH, HOME: '/nonexistent', ...env } });
  let [stdout, stderr] = ['', ''];
  child.stdout.setEncoding('utf8').on('data', (text: string) => (stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (stderr += text));
  child.stdin.on('error', () => undefined).end(input);
  const outcome = new Promise<Outcome>((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => {
      resolve({ code, signal, stdout, stderr, ms: performance.now() - started });
    });
  });
  return Object.assign(outcome, { child, stderr: () => stderr });
}

/** Runs the built CLI. A string is split at spaces. */
export function tasd(args: string | readonly string[], options?: RunOptions): Running {
  return run(process.execPath, [CLI, ...words(args)], options);
}

export function words(args: string | readonly string[]): readonly string[] {
  return typeof args === 'string' ? args.split(' ').filter(Boolean) : args;
}

/** Runs the built CLI in a terminal of 80 columns, whose whole screen output is `stdout`. */
export function tasdInTerminal(args: string, options?: RunOptions): Running {
  const command = `stty cols 80 rows 24; ${process.execPath} ${CLI} ${args}`;
  return run('script', ['--quiet', '--return', '--command', command, '/dev/null'], {
    ...options,
    env: { TERM: 'xterm', NO_COLOR: '1', ...options?.env },
  });
}
