import { usageError } from '../../base/problem.js';
import type { Component } from '../../config/components.js';
import type { Config } from '../../config/config.js';

interface Release {
  readonly tag: string;
  readonly digest?: string;
}

export const OLDEST_MINOR = 27;
export const NEWEST_MINOR = 34;

const REPOSITORIES = {
  rte: 'quay.io/k8stopologyawareschedwg/resource-topology-exporter',
  nfd: 'registry.k8s.io/nfd/node-feature-discovery',
  scheduler: 'registry.k8s.io/scheduler-plugins/kube-scheduler',
};
const UPDATER_RELEASES = { rte: { tag: 'v0.24.0' }, nfd: { tag: 'v0.19.0' } };

/** By Kubernetes minor. The digests are those in the image promotion list of kubernetes/k8s.io. */
const SCHEDULER_RELEASES: Record<number, Release> = {
  27: { tag: 'v0.27.8', digest: '5b1e96f23e87f6e38e2e31062cdc705d34728dc8181b3b78298d689e30156dbc' },
  28: { tag: 'v0.28.9', digest: 'bb414354e9b45760a53d6a677c12c2dfb5c019fb271292c2ec1cbf9593d001cf' },
  29: { tag: 'v0.29.8', digest: '60c7a254b9ad8e410e637ed3cd884f1bb2ee24cfc00092df7024d3c0c1f5bfe0' },
  30: { tag: 'v0.30.12', digest: 'c5965f350ce8a42172f4b8db07a716f09245d7c784d3b7d9d5103f9f5cf2d566' },
  31: { tag: 'v0.31.8', digest: '601103bedfa22b115aaba6e0f3ffe85c563c1e98841237a3c01ce110433feab2' },
  32: { tag: 'v0.32.7', digest: 'da9916a198cbbff618cb43ba6d20604ef312b2a4166fb7eded279344c442c84a' },
  33: { tag: 'v0.33.5', digest: 'eb2474076eacc7b6ed0663a08ab87383caade288ebee7a4774d89c1bb4a1acee' },
  34: { tag: 'v0.34.7' },
};

export type Imaged = Exclude<Component, 'api'>;

/** The node architectures that the built-in images are published for. */
export const ARCHITECTURES: Record<Imaged, readonly string[]> = {
  rte: ['amd64'],
  nfd: ['amd64', 'arm64', 'arm', 's390x', 'ppc64le'],
  scheduler: ['amd64', 'arm64', 's390x', 'ppc64le'],
};

function schedulerRelease(minor: number, warn: (message: string) => void): Release {
  const release = SCHEDULER_RELEASES[Math.min(minor, NEWEST_MINOR)];
  if (!release) {
    throw usageError(
      `tasd knows no scheduler for Kubernetes 1.${minor}; the oldest is for 1.${OLDEST_MINOR}.`,
      'Upgrade the cluster, or set TAS_SCHEDULER_PLUGIN_IMAGE.',
    );
  }
  if (minor > NEWEST_MINOR) {
    warn(
      `Kubernetes 1.${minor} is newer than the newest scheduler that tasd knows (${release.tag}, for 1.${NEWEST_MINOR}), which is used. Set TAS_SCHEDULER_PLUGIN_IMAGE to use another.`,
    );
  }
  return release;
}

/** An image that the user names is used exactly as given; the mirror applies to the built-in ones. */
export function imageOf(
  config: Config,
  component: Imaged,
  minor: number,
  warn: (message: string) => void,
): string {
  const { registry, digests } = config.images;
  const pinned = (image: string) => {
    if (digests && !image.includes('@'))
      warn(`No digest is known for ${image}, so it stays pinned by its tag.`);
    return image;
  };
  const given = config[component].image;
  if (given) return pinned(given);
  const { tag, digest }: Release =
    component === 'scheduler' ? schedulerRelease(minor, warn) : UPDATER_RELEASES[component];
  const repository = registry
    ? REPOSITORIES[component].replace(/^[^/]+/, registry.replace(/\/$/, ''))
    : REPOSITORIES[component];
  return pinned(digests && digest ? `${repository}@sha256:${digest}` : `${repository}:${tag}`);
}

/** The tag or digest of an image. */
export function versionOf(image: string): string {
  return (
    /:([^/:@]+)(@|$)/.exec(image.replace(/@sha256:/, '@'))?.[1] ?? /@(.{19})/.exec(image)?.[1] ?? 'latest'
  );
}

/** The Kubernetes minor that a scheduler image is built from, where its tag or digest tells. */
export function builtFrom(image: string): number | undefined {
  const release = Object.values(SCHEDULER_RELEASES).find(({ digest }) => digest && image.endsWith(digest));
  const minor = /^v0\.([2-9]\d)\.\d/.exec(release?.tag ?? versionOf(image))?.[1];
  return minor === undefined ? undefined : Number(minor);
}
