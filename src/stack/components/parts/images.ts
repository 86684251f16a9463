import type { SharedSettings } from '../../settings/shared.js';

export interface Release {
  readonly tag: string;
  readonly digest?: string;
}

/** A component's built-in image. */
export interface Image {
  readonly repository: string;
  /** The environment variable that overrides this image. */
  readonly variable: string;
  /** The node architectures that it is published for. */
  readonly architectures: readonly string[];
  /** The release for Kubernetes 1.`minor`. */
  readonly release: (minor: number, warn: (message: string) => void) => Release;
}

/**
 * The image reference for a container. An image that the user has `given` is used exactly as it is. The mirror
 * registry applies only to built-in images.
 */
export function imageOf(
  image: Image | undefined,
  given: string | undefined,
  { registry, digests }: SharedSettings['images'],
  minor: number,
  warn: (message: string) => void,
): string {
  const pinned = (name: string) => {
    if (digests && !name.includes('@'))
      warn(`No digest is known for ${name}, so it stays pinned by its tag.`);
    return name;
  };
  if (given || !image) return pinned(given ?? '');
  const { tag, digest } = image.release(minor, warn);
  const repository = registry
    ? image.repository.replace(/^[^/]+/, registry.replace(/\/$/, ''))
    : image.repository;
  return pinned(digests && digest ? `${repository}@sha256:${digest}` : `${repository}:${tag}`);
}

/** The tag or digest of an image. */
export function versionOf(image: string): string {
  return (
    /:([^/:@]+)(@|$)/.exec(image.replace(/@sha256:/, '@'))?.[1] ?? /@(.{19})/.exec(image)?.[1] ?? 'latest'
  );
}

/** Whether an image is the built-in one, in any registry and any version. */
export function isCopyOf({ repository }: Image, image: string): boolean {
  const nameOf = (text: string) => text.split('/').at(-1)?.split(/[:@]/)[0];
  return nameOf(image) === nameOf(repository);
}
