import { cpus, totalmem } from 'node:os';
import type { Cluster } from '../cluster/cluster.js';
import { KUBERNETES_VERSION } from '../cluster/programs.js';
import { CLI, type Outcome, run, words } from '../cluster/run.js';

export const RUNS = Number(process.env.TASD_BENCH_RUNS ?? 7);

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? NaN) + (sorted[sorted.length >> 1] ?? NaN)) / 2;
}

/** A run that fails measures nothing. */
export async function succeeded(running: Promise<Outcome>): Promise<Outcome> {
  const outcome = await running;
  if (outcome.code !== 0)
    throw new Error(
      `A run exited with ${outcome.code ?? 'a signal'}:\n${outcome.stderr}${outcome.stdout.slice(0, 2000)}`,
    );
  return outcome;
}

export const seconds = (ms: number) => `${(ms / 1000).toFixed(2)} s`;

export function printRow(...cells: string[]): void {
  console.log(`| ${cells.join(' | ')} |`);
}

export function printHead(...cells: string[]): void {
  console.log();
  printRow(...cells);
  printRow(...cells.map(() => '---'));
}

export function printMachine(): void {
  console.log(
    `${cpus().length} x ${cpus()[0]?.model ?? ''}, ${Math.round(totalmem() / 2 ** 30)} GiB; Node ${process.version}; Kubernetes ${KUBERNETES_VERSION}`,
  );
}

export async function time(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

/** Lets the controllers finish with the last run, so that they do not slow the next. */
export const settle = (ms = 700) => new Promise((resolve) => setTimeout(resolve, ms));

const REPORT_USAGE = `process.on('exit', () => console.error(JSON.stringify(process.resourceUsage())))`;

/** One run of tasd, with what it used. */
export async function measure(cluster: Cluster, command: string) {
  const args = ['--import', `data:text/javascript,${REPORT_USAGE}`, CLI, ...words(command), '-T', '1h'];
  // A process inherits the peak memory of the one that forks it, so a small shell does the forking.
  const { ms, stdout, stderr } = await succeeded(
    run('sh', ['-c', '"$@"; exit $?', 'sh', process.execPath, ...args], {
      env: { KUBECONFIG: cluster.plane.kubeconfig },
    }),
  );
  const usage = JSON.parse(stderr.trim().split('\n').at(-1) ?? '') as NodeJS.ResourceUsage;
  return {
    ms,
    cpuMs: (usage.userCPUTime + usage.systemCPUTime) / 1000,
    megabytes: (usage.maxRSS * 1024) / 1e6,
    lines: stdout.split('\n').length - 1,
  };
}
