export const ARGO_OPTIONS = 'argocd.argoproj.io/sync-options';

/** The annotations with which Helm, Argo CD and Flux keep an object whose manifest is gone. */
export const KEEP_MARKS = {
  'helm.sh/resource-policy': 'keep',
  [ARGO_OPTIONS]: 'Prune=false,Delete=false',
  'kustomize.toolkit.fluxcd.io/prune': 'disabled',
};

/** The first of the `KEEP_MARKS` that the annotations have, as "key: value". */
export function keepMarkIn(annotations: Readonly<Record<string, string>> = {}): string | undefined {
  const words = (text = '') => text.split(',').map((word) => word.trim());
  const marks = Object.entries(KEEP_MARKS).flatMap(([key, marked]) =>
    words(marked)
      .filter((word) => words(annotations[key]?.toLowerCase()).includes(word.toLowerCase()))
      .map((word) => `${key}: ${word}`),
  );
  return marks[0];
}
