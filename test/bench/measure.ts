import { cpus, totalmem } from 'node:os';
import { KUBERNETES_VERSION } from '../cluster/programs.js';
import type { Outcome } from '../cluster/run.js';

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
