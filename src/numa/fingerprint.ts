import type { XXHashAPI } from 'xxhash-wasm';

/** The prefix of every fingerprint. It names the format's version, and only one version exists. */
export const FINGERPRINT_PREFIX = 'pfp0v001';

export interface PodName {
  readonly namespace: string;
  readonly name: string;
}

/** The fingerprint of a set of pods, by which a scheduler tells whether a NodeResourceTopology has counted them all. */
export type Fingerprint = (pods: readonly PodName[]) => string;

function fingerprintWith(xxhash: XXHashAPI): Fingerprint {
  // The hashes are cached, since a search tries many sets of the same pods.
  const hashes = new WeakMap<PodName, bigint>();
  const hashOf = (pod: PodName) => {
    const hash = hashes.get(pod) ?? xxhash.h64(pod.name, xxhash.h64(pod.namespace));
    hashes.set(pod, hash);
    return hash;
  };
  return (pods) => {
    const bytes = Buffer.alloc(pods.length * 8);
    new BigUint64Array(pods.map(hashOf))
      .sort()
      .forEach((hash, index) => bytes.writeBigUInt64LE(hash, index * 8));
    return FINGERPRINT_PREFIX + xxhash.h64Raw(bytes).toString(16).padStart(16, '0');
  };
}

let loaded: Promise<Fingerprint> | undefined;

/** The hash is WebAssembly, which a startup snapshot cannot hold, so it is compiled on first use. */
export function loadFingerprint(): Promise<Fingerprint> {
  return (loaded ??= import('xxhash-wasm').then(({ default: compile }) => compile()).then(fingerprintWith));
}
