import { omit } from 'es-toolkit';
import { type Failure, failure } from '../../base/errors.js';
import { sentence } from '../../base/text.js';
import type { Identity } from '../auth/identity.js';
import type { Environment, KubeContext } from '../auth/kubeconfig.js';
import { networkCause } from './errors.js';
import { type Incoming, type Outgoing, Transport } from './transport.js';

const MOST_REDIRECTS = 10;
/** The identity for a redirect to another origin: no token, no client certificate and no user to impersonate. */
const ANONYMOUS: Identity = { headers: {}, expires: Infinity };
const HINT = 'Check the server in the kubeconfig. If a proxy stands before it, log in to that proxy first.';

/** Sends requests to an API server, and follows its redirects. Only the server's own address gets the credentials. */
export class Router {
  private readonly transports = new Map<string, Transport>();

  constructor(
    private readonly target: Pick<KubeContext, 'server' | 'cluster'>,
    private readonly env: Environment,
  ) {}

  async send(request: Outgoing, identity: Identity, signal: AbortSignal): Promise<Incoming> {
    const home = this.target.server.origin;
    let [origin, { path }] = [home, request];
    for (let redirects = 0; ; redirects++) {
      const reply = await this.transportTo(origin)
        .send({ ...request, path }, origin === home ? identity : ANONYMOUS, signal)
        .catch((error: unknown) => {
          if (origin === home || signal.aborted) throw error;
          throw this.refusal(`to ${origin}, which failed: ${networkCause(error)}`);
        });
      if (![301, 302, 303, 307, 308].includes(reply.status)) return this.unlessHtml(reply, origin);
      reply.body.destroy();
      const next = this.destination(reply, request, `${origin}${path}`);
      if (redirects === MOST_REDIRECTS) throw this.refusal(`more than ${MOST_REDIRECTS} times`);
      [origin, path] = [next.origin, next.pathname + next.search];
    }
  }

  retire(): void {
    for (const transport of this.transports.values()) transport.retire();
  }

  close(): void {
    for (const transport of this.transports.values()) transport.close();
  }

  private destination({ status, headers: { location } }: Incoming, { method }: Outgoing, from: string): URL {
    if (!location || !URL.canParse(location, from)) throw this.refusal('without saying where to');
    const next = new URL(location, from);
    if (!['https:', this.target.server.protocol].includes(next.protocol))
      throw this.refusal(`to ${next.protocol}//${next.host}, which is not HTTPS`);
    // A status below 307 turns the request into a GET, whose answer would be mistaken for the answer to the write.
    if (status < 307 && method !== 'GET')
      throw this.refusal(`to ${next.origin} with ${status}, which would drop the ${method}`);
    return next;
  }

  private unlessHtml(reply: Incoming, origin: string): Incoming {
    if (reply.status >= 300 || !/html/i.test(reply.headers['content-type'] ?? '')) return reply;
    reply.body.destroy();
    throw htmlReply(origin);
  }

  private refusal(how: string): Failure {
    return failure('Redirected', `${this.target.server.origin} redirected a request ${sentence(how)}`, HINT);
  }

  private transportTo(origin: string): Transport {
    const { server, cluster } = this.target;
    const target =
      origin === server.origin
        ? this.target
        : { server: new URL(origin), cluster: omit(cluster, ['tls-server-name']) };
    const transport = this.transports.get(origin) ?? new Transport(target, this.env);
    this.transports.set(origin, transport);
    return transport;
  }
}

export function htmlReply(origin: string): Failure {
  return failure(
    'NotAnApiServer',
    `${origin} answered with HTML, such as a login page, and not as an API server does.`,
    HINT,
  );
}
