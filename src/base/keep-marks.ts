export const ARGO_OPTIONS = 'argocd.argoproj.io/sync-options';

/** The annotations with which Helm, Argo CD and Flux keep an object whose manifest is gone. */
export const KEEP_MARKS = {
  'helm.sh/resource-policy': 'keep',
  [ARGO_OPTIONS]: 'Prune=false,Delete=false',
  'kustomize.toolkit.fluxcd.io/prune': 'disabled',
};
