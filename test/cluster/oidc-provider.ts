import https from 'node:https';
import { text } from 'node:stream/consumers';
import { once } from 'es-toolkit';
import { onTestFinished } from 'vitest';
import { authority, serverCertificate } from './certificates.js';
import { listen } from './processes.js';

const certificates = once(() => {
  const ca = authority();
  return { ca: ca.cert, serving: serverCertificate(ca) };
});

/** An unsigned ID token that expires in so many seconds. */
export function jwt(seconds: number): string {
  const claims = { exp: Math.round(Date.now() / 1000) + seconds };
  return [{}, claims, 'signature']
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
}

/** An OIDC provider on loopback, and the auth-provider config of a user of it whose ID token has expired. */
export async function startProvider({
  idToken = () => jwt(3600),
  rotates = true,
  clientInForm = false,
} = {}) {
  const state = { refreshes: 0, refreshToken: 'refresh-0' };
  const grant = (form: URLSearchParams, authorization?: string): [number, object] => {
    const known = clientInForm
      ? form.get('client_id') === 'tasd' && form.get('client_secret') === 'top/secret'
      : authorization === `Basic ${btoa('tasd:top%2Fsecret')}`;
    if (!known) return [401, { error: 'invalid_client' }];
    if (form.get('grant_type') !== 'refresh_token' || form.get('refresh_token') !== state.refreshToken)
      return [400, { error: 'invalid_grant', error_description: form.toString() }];
    state.refreshes++;
    if (rotates) state.refreshToken = `refresh-${state.refreshes}`;
    return [200, { id_token: idToken(), refresh_token: rotates ? state.refreshToken : undefined }];
  };
  const server = https.createServer(certificates().serving, (request, response) => {
    void text(request).then((body) => {
      const [status, reply] =
        request.url === '/realm/.well-known/openid-configuration'
          ? [200, { token_endpoint: `${issuer}/token` }]
          : grant(new URLSearchParams(body), request.headers.authorization);
      response.writeHead(status).end(JSON.stringify(reply));
    });
  });
  const issuer = `https://127.0.0.1:${await listen(server)}/realm`;
  onTestFinished(() => void server.close());
  const config = {
    'idp-issuer-url': issuer,
    'idp-certificate-authority-data': btoa(certificates().ca),
    'client-id': 'tasd',
    'client-secret': 'top/secret',
    'id-token': jwt(-60),
    'refresh-token': state.refreshToken,
  };
  return { config, state, ca: certificates().ca };
}
