import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import type { AddressInfo, Server } from 'node:net';
import { createServer } from 'node:net';

export interface Daemon {
  /** The end of its log, if it has exited. */
  died(): string | undefined;
  stop(): Promise<void>;
}

// The shell kills the program when its stdin closes, which also happens if this process is killed outright.
const WATCHDOG = 'exec 3<&0; "$@" & program=$!; (read -r _ <&3; kill -9 $program) & wait $program';

export function startDaemon(
  program: string,
  flags: Record<string, string | number | boolean>,
  log: string,
): Daemon {
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  const output = openSync(log, 'a');
  const child = spawn('sh', ['-c', WATCHDOG, 'sh', program, ...args], {
    stdio: ['pipe', output, output],
    detached: true,
    env: { PATH: process.env.PATH, GOGC: '200' },
  });
  closeSync(output);
  const exited = once(child, 'exit');
  return {
    died: () =>
      child.exitCode === null ? undefined : `${program} exited:\n${readFileSync(log, 'utf8').slice(-2000)}`,
    async stop() {
      child.stdin?.destroy();
      await exited;
    },
  };
}

export async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

/** A port below the kernel's ephemeral range, so that no outgoing connection takes it before its server starts. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 20_000);
    const server = createServer();
    if (await once(server.listen(port, '127.0.0.1'), 'listening').catch(() => false)) {
      await once(server.close(), 'close');
      return port;
    }
  }
}

/** Calls `check` until it gives something truthy. */
export async function eventually<T>(
  check: () => T | Promise<T>,
  what = check.toString(),
  timeoutMs = 60_000,
): Promise<Exclude<T, false | undefined>> {
  for (const end = Date.now() + timeoutMs; Date.now() < end;) {
    const result = await check();
    if (result) return result as Exclude<T, false | undefined>;
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  throw new Error(`Timed out waiting for ${what}`);
}
