import forge from 'node-forge';
import { generateKeyPairSync, randomBytes } from 'node:crypto';

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** A name in the server's certificate that resolves nowhere, for tests of proxies and of tls-server-name. */
export const SERVER_NAME = 'api.tasd.test';
/** Where pods look for the API server. */
export const SERVICE_ADDRESS = '10.96.0.1';
const DAY_MS = 86_400_000;

function issue(subject: forge.pki.CertificateField[], extensions: object[], issuer?: KeyPair): KeyPair {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', {
    modulusLength: 2048,
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs1', format: 'pem' },
  });
  const cert = forge.pki.createCertificate();
  cert.publicKey = forge.pki.publicKeyFromPem(publicKey);
  cert.serialNumber = `01${randomBytes(8).toString('hex')}`;
  cert.validity = { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + 30 * DAY_MS) };
  cert.setSubject(subject);
  cert.setIssuer(issuer ? forge.pki.certificateFromPem(issuer.cert).subject.attributes : subject);
  cert.setExtensions(extensions);
  cert.sign(forge.pki.privateKeyFromPem(issuer?.key ?? privateKey), forge.md.sha256.create());
  return { cert: forge.pki.certificateToPem(cert), key: privateKey };
}

export function authority(): KeyPair {
  return issue([{ name: 'commonName', value: 'tasd test CA' }], [{ name: 'basicConstraints', cA: true }]);
}

export function serverCertificate(ca: KeyPair, name = SERVER_NAME): KeyPair {
  const altNames = [
    { type: 7, ip: '127.0.0.1' },
    { type: 7, ip: SERVICE_ADDRESS },
    { type: 2, value: name },
  ];
  return issue([{ name: 'commonName', value: 'kube-apiserver' }], [{ name: 'subjectAltName', altNames }], ca);
}

export function adminCertificate(ca: KeyPair): KeyPair {
  const subject = [
    { name: 'commonName', value: 'certified' },
    { name: 'organizationName', value: 'system:masters' },
  ];
  return issue(subject, [{ name: 'extKeyUsage', clientAuth: true }], ca);
}
