import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import type { AddressInfo, Server } from 'node:net';
import { createServer } from 'node:net';
import { pick } from 'es-toolkit';

export interface Daemon {
  /** The end of its log, if it has exited. */
  died(): string | undefined;
  signal(name: 'SIGSTOP' | 'SIGCONT'): void;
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
    env: { GOGC: '200', ...pick(process.env, ['PATH', 'GOGC', 'GOMAXPROCS', 'GOMEMLIMIT', 'GODEBUG']) },
  });
  closeSync(output);
  const exited = once(child, 'exit');
  return {
    died: () =>
      child.exitCode === null ? undefined : `${program} exited:\n${readFileSync(log, 'utf8').slice(-2000)}`,
    signal(name) {
      if (child.pid) process.kill(-child.pid, name);
    },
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

// Both ranges lie below the kernel's ephemeral ports, which an outgoing connection could take.
const [FIRST_PORT, PORTS] = [20_000, 5000];

async function tryToListen(port: number): Promise<Server | undefined> {
  const server = createServer().listen(port, '127.0.0.1');
  return once(server, 'listening').then(
    () => server,
    () => undefined,
  );
}

/**
 * A free port that no other call gets while this process lives, even if nothing listens on it yet.
 * The claim is a listener on its twin in the next range, which other test processes see too.
 */
export async function freePort(): Promise<number> {
  for (let port = FIRST_PORT; port < FIRST_PORT + PORTS; port++) {
    const claim = (await tryToListen(port + PORTS))?.unref();
    const probe = claim && (await tryToListen(port));
    if (!probe) continue;
    await once(probe.close(), 'close');
    return port;
  }
  throw new Error(`Found no free port on 127.0.0.1 among the ${PORTS} from ${FIRST_PORT}`);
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
