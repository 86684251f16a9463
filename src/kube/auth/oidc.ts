import { escapeRegExp } from 'es-toolkit';
import { getStreamAsBuffer } from 'get-stream';
import { statSync, writeFileSync } from 'node:fs';
import { type Fields, isFields } from '../../base/data.js';
import { failure, messageOf } from '../../base/errors.js';
import { MIB, readSource } from '../../base/input/source.js';
import { parseJson } from '../../base/json.js';
import { sentence } from '../../base/text.js';
import { deadline } from '../../base/time.js';
import { networkCause } from '../client/errors.js';
import { type Outgoing, Transport } from '../client/transport.js';
import { withFileLock } from './file-lock.js';
import { type Environment, type KubeContext, rereadUser } from './kubeconfig.js';

type OidcConfig = Readonly<Record<string, string | undefined>>;
type SendRequest = (
  url: unknown,
  request: Omit<Outgoing, 'path'>,
) => Promise<{ status: number; reply: Fields }>;

const TOKENS = ['id-token', 'refresh-token'] as const;
type Tokens = Record<(typeof TOKENS)[number], string>;

/** A token counts as expired this much early, so that it does not expire while a request is under way. */
const MARGIN_MS = 10_000;

function expiryOf(token: string): number | undefined {
  const claims = parseJson(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
  return isFields(claims) && typeof claims.exp === 'number' ? claims.exp * 1000 - MARGIN_MS : undefined;
}

/** Returns a function that sends requests to the OIDC provider, with the provider's CA and the environment's proxy. */
function provider(config: OidcConfig, env: Environment, signal: AbortSignal): SendRequest {
  const cluster = {
    'certificate-authority': config['idp-certificate-authority'],
    'certificate-authority-data': config['idp-certificate-authority-data'],
  };
  return async (url, request) => {
    if (typeof url !== 'string' || !URL.canParse(url) || !/^https:/i.test(url))
      throw new Error('idp-issuer-url and its token endpoint must be https URLs');
    const server = new URL(url);
    const transport = new Transport({ server, cluster }, env);
    try {
      const { status, body } = await transport.send(
        { ...request, path: server.pathname + server.search },
        { headers: { accept: 'application/json' }, expires: Infinity },
        signal,
      );
      const reply = parseJson((await getStreamAsBuffer(body, { maxBuffer: MIB })).toString());
      return { status, reply: isFields(reply) ? reply : {} };
    } catch (error) {
      const cause = signal.aborted ? 'it did not answer' : networkCause(error);
      throw new Error(`${server.origin}: ${cause}`, { cause: error });
    } finally {
      transport.close();
    }
  };
}

async function refresh(config: OidcConfig, send: SendRequest): Promise<Tokens> {
  const { 'client-id': id = '', 'client-secret': secret = '', 'refresh-token': refreshToken } = config;
  if (!refreshToken) throw new Error('the kubeconfig has no refresh-token');
  const issuer = config['idp-issuer-url']?.replace(/\/$/, '') ?? '';
  const found = await send(`${issuer}/.well-known/openid-configuration`, { method: 'GET', headers: {} });
  if (found.status !== 200) throw new Error(`the provider answered ${found.status} to discovery`);
  const post = (headers: Outgoing['headers'], form: Record<string, string>) =>
    send(found.reply.token_endpoint, {
      method: 'POST',
      headers: { ...headers, 'content-type': 'application/x-www-form-urlencoded' },
      body: new URLSearchParams({
        grant_type: 'refresh_token',
        refresh_token: refreshToken,
        ...form,
      }).toString(),
    });
  // A provider takes the client's ID either in the header or in the form. kubectl tries them in this order too.
  const first = await post(
    { authorization: `Basic ${btoa([id, secret].map(encodeURIComponent).join(':'))}` },
    {},
  );
  const { status, reply } =
    first.status === 200
      ? first
      : await post({}, { client_id: id, ...(secret ? { client_secret: secret } : {}) });
  // Only the error code is shown, since the error's description may quote the token.
  const codes = new Set([first.reply.error, reply.error].filter((code) => typeof code === 'string'));
  if (status !== 200) throw new Error([`the provider answered ${status}`, ...codes].join(', '));
  if (typeof reply.id_token !== 'string') throw new Error('the provider sent no id_token');
  const rotated = typeof reply.refresh_token === 'string' && reply.refresh_token;
  return { 'id-token': reply.id_token, 'refresh-token': rotated || refreshToken };
}

/** Replaces the tokens in the kubeconfig's text, so that the file keeps its comments, mode and owner. */
async function save(path: string, old: OidcConfig, tokens: Tokens): Promise<void> {
  if (!statSync(path).isFile()) throw new Error('it is not a file');
  let { text } = await readSource(path);
  for (const key of TOKENS) {
    const value = old[key];
    if (!value) continue;
    const entry = new RegExp(
      `(${key}["']?\\s*:\\s*)(?:[>|]-\\s+)?(["']?)${escapeRegExp(value)}\\2(?![^\\s,}])`,
      'g',
    );
    if (key === 'refresh-token' && text.search(entry) < 0) throw new Error('the old one is not found in it');
    text = text.replace(entry, (_entry, start: string) => start + JSON.stringify(tokens[key]));
  }
  writeFileSync(path, text);
}

/** The ID token of the `oidc` auth-provider. An expired token is refreshed and saved, as kubectl does. */
export async function idToken(
  target: KubeContext,
  env: Environment,
  signal: AbortSignal,
): Promise<{ token: string; expires: number }> {
  // The kubeconfig is read again, since this run or kubectl may have used up the refresh token in the meantime.
  const config: OidcConfig = (await rereadUser(target))['auth-provider']?.config ?? {};
  const { 'id-token': token = '' } = config;
  const expires = expiryOf(token) ?? 0;
  if (expires > Date.now()) return { token, expires };

  const path = target.userSource?.path ?? '';
  // A refresh may use up the old token. So first check that no lock file will keep the new token from being saved.
  if (path) await withFileLock(path, () => Promise.resolve());
  const send = provider(config, env, AbortSignal.any([signal, deadline('30s')]));
  const tokens = await refresh(config, send).catch((error: unknown) => {
    const message = `The OIDC token could not be refreshed: ${sentence(messageOf(error))}`;
    throw failure('BadCredentials', message, 'Log in again, or correct the auth-provider in the kubeconfig.');
  });
  await withFileLock(path, () => save(path, config, tokens)).catch((error: unknown) => {
    if (tokens['refresh-token'] === config['refresh-token']) return;
    const message = `The OIDC provider replaced the refresh token, and the new one cannot be saved in ${path}: ${sentence(messageOf(error))}`;
    throw failure('BadCredentials', message, 'Log in again, with a kubeconfig that can be written.');
  });
  return { token: tokens['id-token'], expires: expiryOf(tokens['id-token']) ?? Infinity };
}
