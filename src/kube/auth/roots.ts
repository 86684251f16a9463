import { readFileSync } from 'node:fs';
import type { Environment } from './kubeconfig.js';

/**
 * The root certificates to trust if the kubeconfig names no certificate authority. Undefined means Node's defaults.
 * NODE_EXTRA_CA_CERTS is read here too, since Node ignores it once `allowPartialTrustChain` is set.
 */
export function trustedRoots(env: Environment): string[] | undefined {
  const added = [env.SSL_CERT_FILE, env.NODE_EXTRA_CA_CERTS].flatMap((path) => {
    try {
      return path ? readFileSync(path, 'utf8') : [];
    } catch {
      // Go and Node both go on without a file that they cannot read.
      return [];
    }
  });
  // The executable has --use-openssl-ca so that Node does not parse its bundled certificates at each start.
  // It must still trust the same authorities as the npm package.
  const isNodesDefault = added.length === 0 && !process.execArgv.includes('--use-openssl-ca');
  return isNodesDefault ? undefined : [...process.getBuiltinModule('node:tls').rootCertificates, ...added];
}
