import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import { codeOf, failure, messageOf } from '../../base/errors.js';
import { parseJson } from '../../base/json.js';
import { authorityOf, type Environment, type KubeContext, type UserEntry } from './kubeconfig.js';

type Plugin = NonNullable<UserEntry['exec']>;

export interface ExecStatus {
  readonly token?: string;
  readonly clientCertificateData?: string;
  readonly clientKeyData?: string;
  readonly expirationTimestamp?: string;
}

function execInfo(plugin: Plugin, { cluster }: KubeContext, interactive: boolean): string {
  const info = {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'],
    'certificate-authority-data': authorityOf(cluster)?.toString('base64'),
    'proxy-url': cluster['proxy-url'],
    config: cluster.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
  };
  const spec = { interactive, cluster: plugin.provideClusterInfo ? info : undefined };
  return JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec });
}

/**
 * Runs a kubeconfig's credential plugin.
 * The plugin inherits stderr, and stdin if that is a terminal, so that it can prompt.
 */
export async function runPlugin(
  plugin: Plugin,
  target: KubeContext,
  env: Environment,
  signal: AbortSignal,
): Promise<ExecStatus> {
  const refuse = (cause: string, hint = 'Run it by hand to see why, and log in again if it asks.') =>
    failure('BadCredentials', `The credential plugin "${plugin.command}" ${cause}.`, hint);
  const interactive = plugin.interactiveMode !== 'Never' && isatty(0);
  if (plugin.interactiveMode === 'Always' && !interactive) {
    throw refuse('needs a terminal', 'Run tasd in a terminal, or use credentials that need no prompt.');
  }
  const child = spawn(plugin.command, plugin.args ?? [], {
    signal,
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    env: {
      ...env,
      ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: execInfo(plugin, target, interactive),
    },
  });
  const [output] = await Promise.all([text(child.stdout), once(child, 'close')]).catch((error: unknown) => {
    child.stdout.destroy();
    signal.throwIfAborted();
    throw codeOf(error) === 'ENOENT'
      ? refuse('is not installed', plugin.installHint ?? 'Install it, or correct the kubeconfig.')
      : refuse(`could not be run: ${messageOf(error)}`);
  });
  if (child.exitCode !== 0) throw refuse(`failed with exit code ${child.exitCode ?? child.signalCode ?? ''}`);
  const status = (parseJson(output) as { status?: ExecStatus } | undefined)?.status;
  if (!status?.token && !status?.clientCertificateData)
    throw refuse('printed no ExecCredential with a token or certificate');
  return status;
}
