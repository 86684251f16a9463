import { uniq } from 'es-toolkit';
import { groupBy } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { byName, suggest } from '../base/text.js';
import { permissionsOf } from '../engine/plan/permissions.js';
import {
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  ROLE,
  ROLE_BINDING,
  SERVICE_ACCOUNT,
  SYSTEM_NAMESPACE,
} from '../kube/kinds.js';
import { groupOf, type Kind, type KubeObject } from '../kube/objects.js';
import { Recorder } from '../kube/recorder.js';
import { draftObjects } from '../stack/build.js';
import type { StackRequest } from '../stack/command/request.js';
import { RIGHTS } from '../stack/rights.js';
import { withDependencies } from '../stack/selection.js';
import { pluralOf, rulesOf } from './rbac/policy-rules.js';

export interface RbacChoice {
  /** Such as deploy and status. */
  readonly commands: readonly string[];
  /** NAMESPACE/NAME, to bind the roles to. */
  readonly serviceAccount?: string;
  /** For `status --skip-kubelets`. */
  readonly skipKubelets?: boolean;
  /** For `remove --orphan`. */
  readonly orphan?: boolean;
}

/** The roles that let these commands run with this config. It needs no cluster. */
export function runRbac(
  request: StackRequest,
  { commands, serviceAccount, skipKubelets, orphan }: RbacChoice,
): KubeObject[] {
  const { spec, options, named } = request;
  const { warn } = new Recorder(request.onEvent);
  const words = uniq(commands.map((word) => word.toLowerCase()));
  const unknown = words.find((word) => !RIGHTS.has(word));
  if (unknown !== undefined)
    throw usageError(`There are no rights for "${unknown}".`, suggest(unknown, [...RIGHTS.keys()]));
  const [, namespace, account] =
    /^([a-z\d][-a-z\d]*)[/:]([a-z\d][-a-z\d.]*)$/.exec(serviceAccount ?? '') ?? [];
  if (serviceAccount !== undefined && !account)
    throw usageError(`--service-account cannot be "${serviceAccount}".`, 'Write it as NAMESPACE/NAME.');

  const components = withDependencies(named, spec, true);
  const objects = draftObjects(spec, components);
  const subject = {
    spec,
    options: { ...options, orphan },
    components: components.map(({ name }) => name),
    objects,
    skipKubelets,
  };
  const needs = words.flatMap((word) => RIGHTS.get(word)?.(subject) ?? []);
  if (words.includes('remove') && !orphan)
    warn(
      'remove may list every kind, Secrets included. Without that rule it works too, but keeps the namespaces.',
    );
  if (
    !spec.cluster.platform &&
    !spec.cluster.distribution &&
    needs.some(({ verbs }) => verbs.includes('escalate'))
  )
    warn('Assuming a kubeadm cluster. Others get more objects, so pass their -P or --distribution.');

  const permissions = needs.flatMap((each) => permissionsOf(each, pluralOf(each.on, objects)));
  // A Role can be made only in a namespace that is there, and the stack's own come and go with it.
  const byScope = groupBy(permissions, ({ namespace: own = '' }) => (SYSTEM_NAMESPACE.test(own) ? own : ''));
  const name = ['tasd', ...words, ...(account ? ['for', namespace, account] : [])].join('-');
  return [...byScope]
    .sort(([a], [b]) => byName(a, b))
    .flatMap(([scope, own]) => {
      const [role, binding] = scope ? [ROLE, ROLE_BINDING] : [CLUSTER_ROLE, CLUSTER_ROLE_BINDING];
      const make = ({ apiVersion, kind }: Kind, fields: object) => ({
        apiVersion,
        kind,
        metadata: { name, ...(scope ? { namespace: scope } : {}) },
        ...fields,
      });
      const bound = {
        roleRef: { apiGroup: groupOf(role), kind: role.kind, name },
        subjects: [{ kind: SERVICE_ACCOUNT.kind, namespace, name: account }],
      };
      return [make(role, { rules: rulesOf(own) }), ...(account ? [make(binding, bound)] : [])];
    });
}
