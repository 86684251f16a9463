import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { failure } from '../base/errors.js';
import { toYaml } from '../base/yaml.js';
import type { Environment } from '../kube/auth/kubeconfig.js';
import type { Node } from '../kube/types.js';

const OUTPUT_GRACE_MS = 500;
const KILL_GRACE_MS = 5000;
/** Ends a process group unless it is told not to before its stdin closes, as that does when tasd is killed. */
const WATCHDOG = `read -r _ || { kill -TERM -$1 && sleep ${KILL_GRACE_MS / 1000} && kill -KILL -$1; }`;

/** Keeps the command from outliving tasd and its lock, or a rerun would start it a second time beside the first. */
function tieToThisProcess(child: ChildProcess): void {
  if (child.pid === undefined) return;
  const watchdog = spawn('/bin/sh', ['-c', WATCHDOG, 'sh', String(child.pid)], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  for (const emitter of [watchdog, watchdog.stdin]) emitter.on('error', () => undefined);
  child.on('exit', () => watchdog.stdin.end('\n'));
}

function fragmentFile(fragment: object): string {
  return toYaml({ apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration', ...fragment });
}

function addressOf({ metadata, status }: Node): string {
  const known = ['InternalIP', 'ExternalIP', 'Hostname'].flatMap(
    (type) => status?.addresses?.find((each) => each.type === type)?.address ?? [],
  );
  // A kubelet chooses its addresses, and ssh would take one that starts with a dash for an option.
  return known.find((address) => /^[\w:][-\w.:]*$/.test(address)) ?? metadata.name;
}

/** Runs the operator's command for one node. What comes from the cluster reaches it only through the environment. */
export async function runCommand(
  command: string,
  node: Node,
  fragment: object,
  io: { env: Environment; signal: AbortSignal; onLine: (line: string) => void },
): Promise<void> {
  const directory = await mkdtemp(join(tmpdir(), 'tasd-'));
  const file = join(directory, 'kubelet-config.yaml');
  try {
    await writeFile(file, fragmentFile(fragment));
    io.signal.throwIfAborted();
    const env = {
      ...io.env,
      TASD_NODE: node.metadata.name,
      TASD_NODE_ADDRESS: addressOf(node),
      TASD_KUBELET_CONFIG: file,
    };
    // In a process group of its own, so that an interrupt reaches all that the shell started.
    const child = spawn(command, { shell: true, env, stdio: ['ignore', 'pipe', 'pipe'], detached: true });
    tieToThisProcess(child);
    const kill = (signal: NodeJS.Signals) =>
      child.pid !== undefined &&
      child.exitCode === null &&
      child.signalCode === null &&
      process.kill(-child.pid, signal);
    const stop = () => {
      kill('SIGTERM');
      setTimeout(kill, KILL_GRACE_MS, 'SIGKILL').unref();
    };
    io.signal.addEventListener('abort', stop);
    const outputs = [child.stdout, child.stderr];
    for (const input of outputs) createInterface({ input }).on('line', io.onLine);
    // Something that it left running, such as an ssh master, may hold the pipes open.
    child.on('exit', () =>
      setTimeout(() => outputs.map((output) => output.destroy()), OUTPUT_GRACE_MS).unref(),
    );
    await once(child, 'close').finally(() => io.signal.removeEventListener('abort', stop));
    if (child.exitCode === 0) return;
    io.signal.throwIfAborted();
    const how = child.signalCode
      ? `was killed by ${child.signalCode}`
      : `exited with code ${child.exitCode ?? ''}`;
    throw failure(
      'CommandFailed',
      `The --exec command ${how} for ${node.metadata.name}.`,
      'Correct the cause, which its output above may show.',
    );
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}
