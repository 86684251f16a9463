import { memoize } from 'es-toolkit';
import { usageError } from '../../base/errors.js';
import { documentOf } from '../../base/input/documents.js';
import { parseJson } from '../../base/json.js';
import {
  type Environment,
  type KubeConfigSource,
  type KubeContext,
  loadTarget,
  parseKubeconfig,
  readKubeconfig,
  selectContext,
  type TargetChoice,
} from './kubeconfig.js';

/** It has no file, so its paths count from the working directory. */
function targetIn(source: KubeConfigSource, { context }: TargetChoice): KubeContext {
  const file = parseKubeconfig(
    documentOf(parseJson(source.exportConfig()), () => 'kubeConfig'),
    'kubeConfig',
  );
  const name = context ?? file?.['current-context'];
  if (!file || !name)
    throw usageError(
      'The KubeConfig has no current context.',
      'Call setCurrentContext on it, or set cluster.context.',
    );
  const target = selectContext([file], name);
  // That is how loadFromCluster names a ServiceAccount's token.
  const { 'auth-provider': provider, ...user } = target.user;
  return {
    ...target,
    userSource: undefined,
    user: provider?.name === 'tokenFile' ? { ...user, tokenFile: provider.config?.tokenFile } : target.user,
  };
}

/** Finds the cluster and the user for any number of runs, reading each file once. */
export function targetLoader(
  env: Environment,
  source?: KubeConfigSource,
): (choice: TargetChoice) => Promise<KubeContext> {
  const open = memoize(readKubeconfig);
  return async (choice) => {
    const target = source ? targetIn(source, choice) : await loadTarget(choice, env, undefined, open);
    const { as = target.user.as, asGroups } = choice;
    if (asGroups && !as) throw usageError('A group can be impersonated only with a user.', 'Pass --as too.');
    return {
      ...target,
      user: { ...target.user, as, 'as-groups': asGroups ? [...asGroups] : target.user['as-groups'] },
    };
  };
}
