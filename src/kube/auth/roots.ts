import { readFileSync } from 'node:fs';
import type { Environment } from './kubeconfig.js';

/**
 * Whom to trust where the kubeconfig names no authority; undefined leaves it to Node.
 * Node's own variable is read here too, since `allowPartialTrustChain` turns it off.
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
  // The executable has this flag only to start faster, and must trust the same authorities as the package.
  const isNodesDefault = added.length === 0 && !process.execArgv.includes('--use-openssl-ca');
  return isNodesDefault ? undefined : [...process.getBuiltinModule('node:tls').rootCertificates, ...added];
}
