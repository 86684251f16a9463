import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { failure } from '../../base/errors.js';
import { toYaml } from '../../base/yaml.js';
import type { Environment } from '../../kube/auth/kubeconfig.js';
import type { Node } from '../../kube/types.js';
import { watchOver } from './watchdog.js';

const OUTPUT_GRACE_MS = 500;

function fragmentFile(fragment: object): string {
  return toYaml({
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    ...fragment,
  });
}

function addressOf({ metadata, status }: Node): string {
  const known = ['InternalIP', 'ExternalIP', 'Hostname'].flatMap(
    (type) => status?.addresses?.find((each) => each.type === type)?.address ?? [],
  );
  // The kubelet reports these addresses itself, and ssh would read an address that starts with a dash as an option.
  return known.find((address) => /^[\w:][-\w.:]*$/.test(address)) ?? metadata.name;
}

interface CommandOptions {
  readonly env: Environment;
  readonly signal: AbortSignal;
  /** Waits until the lock has enough time left for a command to start. */
  readonly fence: () => Promise<void>;
  readonly lockLeftMs: () => number;
  readonly onLine: (line: string) => void;
  readonly warn: (message: string) => void;
}

/**
 * Runs the user's --exec command for one node.
 * Values from the cluster reach the command only through environment variables, and never as part of the shell command.
 */
export async function runCommand(
  command: string,
  node: Node,
  fragment: object,
  options: CommandOptions,
): Promise<void> {
  const directory = await mkdtemp(join(tmpdir(), 'tasd-'));
  const file = join(directory, 'kubelet-config.yaml');
  try {
    await writeFile(file, fragmentFile(fragment));
    await options.fence();
    options.signal.throwIfAborted();
    const env = {
      ...options.env,
      TASD_NODE: node.metadata.name,
      TASD_NODE_ADDRESS: addressOf(node),
      TASD_KUBELET_CONFIG: file,
    };
    // The command gets its own process group, so that a signal to the group reaches all that the shell started.
    const child = spawn(command, { shell: true, env, stdio: ['ignore', 'pipe', 'pipe'], detached: true });
    const outputs = [child.stdout, child.stderr];
    for (const input of outputs) createInterface({ input }).on('line', options.onLine);
    // A process that the command left running, such as an ssh master, may hold the pipes open.
    child.on('exit', () =>
      setTimeout(() => outputs.map((output) => output.destroy()), OUTPUT_GRACE_MS).unref(),
    );
    const [stopReason] = await Promise.all([watchOver(child, options), once(child, 'close')]);
    // A command that was told to stop may exit with 0 all the same.
    if (child.exitCode === 0 && !stopReason) return;
    options.signal.throwIfAborted();
    if (stopReason === 'overdue')
      throw failure(
        'LockLost',
        `tasd could not renew its lock, so it ended the --exec command for ${node.metadata.name} before another run could take over.`,
        'Check that the API server answers, and see how far the command got on the node.',
      );
    if (stopReason)
      throw failure(
        'Suspended',
        `tasd was suspended and could not renew its lock, so the --exec command for ${node.metadata.name} was cut off.`,
        'Let tasd run while its command does.',
      );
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
