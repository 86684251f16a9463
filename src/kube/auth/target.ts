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

/**
 * Picks the context from a KubeConfig object.
 * The object has no file, so its paths are relative to the working directory.
 */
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
  // client-node's loadFromCluster gives a ServiceAccount's token as an auth-provider named "tokenFile".
  const { 'auth-provider': provider, ...user } = target.user;
  return {
    ...target,
    userSource: undefined,
    user: provider?.name === 'tokenFile' ? { ...user, tokenFile: provider.config?.tokenFile } : target.user,
  };
}

/**
 * Returns a function that finds the cluster and the user for a run.
 * It reads each kubeconfig once, however often it is called.
 */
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
