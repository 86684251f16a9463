import { failure } from '../../base/errors.js';
import { unlessAborted } from '../../base/time.js';
import type { Identity } from './identity.js';
import { type Environment, inlineOrFile, type KubeContext, type UserEntry } from './kubeconfig.js';

/**
 * Runs logins one at a time, since a login may prompt or rewrite the kubeconfig.
 * The signal aborts a login that takes too long.
 */
export type LoginQueue = <T>(login: (turn: AbortSignal) => Promise<T>) => Promise<T>;

const TOKEN_FILE_LIFETIME_MS = 60_000;

function impersonation(user: UserEntry): Identity['headers'] {
  const extra = Object.entries(user['as-user-extra'] ?? {});
  return {
    ...(user.as ? { 'impersonate-user': user.as } : {}),
    ...(user['as-uid'] ? { 'impersonate-uid': user['as-uid'] } : {}),
    ...(user['as-groups']?.length ? { 'impersonate-group': user['as-groups'] } : {}),
    ...Object.fromEntries(
      extra.map(([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values]),
    ),
  };
}

async function providerToken(provider: string, target: KubeContext, env: Environment, signal: AbortSignal) {
  if (provider === 'oidc') return (await import('./oidc.js')).idToken(target, env, signal);
  throw failure(
    'BadCredentials',
    `The kubeconfig uses the auth-provider "${provider}", which Kubernetes has retired.`,
    "Switch to the provider's exec plugin.",
  );
}

async function identify(target: KubeContext, env: Environment, signal: AbortSignal): Promise<Identity> {
  signal.throwIfAborted();
  const { user } = target;
  const headers = { ...impersonation(user) };
  // As with kubectl, credentials never travel in the clear.
  if (target.server.protocol !== 'https:') return { headers, expires: Infinity };

  let cert = inlineOrFile(user['client-certificate-data'], user['client-certificate'])?.toString();
  let key = inlineOrFile(user['client-key-data'], user['client-key'])?.toString();
  let token = inlineOrFile(undefined, user.tokenFile)?.toString() ?? user.token;
  let expires = user.tokenFile ? Date.now() + TOKEN_FILE_LIFETIME_MS : Infinity;
  if (user.exec && !token && !cert && !user.username) {
    const { runPlugin } = await import('./exec-plugin.js');
    const status = await runPlugin(user.exec, target, env, signal);
    ({ token, clientCertificateData: cert, clientKeyData: key } = status);
    if (status.expirationTimestamp) expires = Date.parse(status.expirationTimestamp);
  }
  const basic =
    user.username && `Basic ${Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64')}`;
  const provider = user['auth-provider'];
  if (provider && !token && !basic)
    ({ token, expires } = await providerToken(provider.name, target, env, signal));
  const authorization = token ? `Bearer ${token.trim()}` : basic;
  if (authorization && /[^ -~]/.test(authorization)) {
    throw failure(
      'BadCredentials',
      'The token holds characters that cannot be sent.',
      'Correct it in the kubeconfig.',
    );
  }
  return { headers: authorization ? { ...headers, authorization } : headers, cert, key, expires };
}

/** Hands one identity to all concurrent requests, and renews it once when it expires or is rejected. */
export class Credentials {
  private pending?: Promise<Identity>;
  private latest?: Identity;
  private obtained = false;
  private readonly closing = new AbortController();

  constructor(
    private readonly target: KubeContext,
    private readonly env: Environment,
    private readonly loginQueue?: LoginQueue,
  ) {}

  current(signal: AbortSignal): Promise<Identity> {
    if (this.latest && this.latest.expires <= Date.now()) this.reject(this.latest);
    return unlessAborted((this.pending ??= this.obtain()), signal);
  }

  reject(identity: Identity): void {
    if (identity === this.latest) this.latest = this.pending = undefined;
  }

  close(): void {
    this.closing.abort();
  }

  /**
   * Logs in. If the first login fails, that is final. A failed renewal is tried again on the next request, since
   * undoing a failed run and releasing the lock both need credentials.
   */
  private async obtain(): Promise<Identity> {
    try {
      const login = (...more: AbortSignal[]) =>
        identify(this.target, this.env, AbortSignal.any([this.closing.signal, ...more]));
      const { exec, 'auth-provider': provider } = this.target.user;
      this.latest = await (this.loginQueue && (exec ?? provider) ? this.loginQueue(login) : login());
      this.obtained = true;
      return this.latest;
    } catch (error) {
      if (this.obtained) this.pending = undefined;
      throw error;
    }
  }
}
