import { uniqBy } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { all, refuseIfAny } from '../../base/errors.js';
import { fault, type Finding } from '../../base/finding.js';
import type { Api } from '../../kube/client/api.js';
import { isForbidden, when } from '../../kube/client/errors.js';
import { CLUSTER_ROLE, CLUSTER_ROLE_BINDING, is, ROLE, ROLE_BINDING } from '../../kube/kinds.js';
import { groupOf, type Kind, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import type { Binding, PolicyRule, Role } from '../../kube/types.js';
import { binds } from './order.js';

export interface Permission {
  readonly verb: string;
  readonly group: string;
  /** A plural, with "/subresource" if there is one. */
  readonly resource: string;
  readonly namespace?: string;
  readonly name?: string;
}

/** Verbs that a run needs on an object, or on all objects of a kind. */
export interface Need {
  readonly verbs: readonly string[];
  readonly on: Kind & Partial<Ref>;
  readonly subresource?: string;
}

export function need(verbs: string, subject: KubeObject | (Kind & Partial<Ref>), subresource?: string): Need {
  return { verbs: verbs.split(' '), on: 'metadata' in subject ? refOf(subject) : subject, subresource };
}

async function allowed(api: Api, { resource, ...attributes }: Permission): Promise<boolean> {
  const [plural, subresource] = resource.split('/');
  const { status } = await api.dryRun<{ status: { allowed: boolean } }>({
    method: 'POST',
    path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
    action: 'check permissions',
    body: {
      apiVersion: 'authorization.k8s.io/v1',
      kind: 'SelfSubjectAccessReview',
      spec: { resourceAttributes: { ...attributes, resource: plural, subresource } },
    },
  });
  return status.allowed;
}

/** Whether the user may do everything. For a cluster-admin, this one request replaces all other access reviews. */
export function isAdmin(api: Api): Promise<boolean> {
  return allowed(api, { verb: '*', group: '*', resource: '*' });
}

/** The permissions for a need. There are none if the cluster does not serve the kind. */
async function expand(api: Api, each: Need): Promise<Permission[]> {
  const resource = await api.discovery.find(api, each.on).catch(when([503], undefined));
  return resource ? permissionsOf(each, resource.plural) : [];
}

export function permissionsOf({ verbs, on, subresource }: Need, plural: string): Permission[] {
  const resource = subresource ? `${plural}/${subresource}` : plural;
  const { namespace, name } = on;
  return verbs.map((verb) => ({ verb, group: groupOf(on), resource, namespace, name }));
}

/** Each single permission in a rule. */
export function granted(
  { apiGroups = [], resources = [], verbs, resourceNames }: PolicyRule,
  namespace?: string,
): Permission[] {
  return apiGroups.flatMap((group) =>
    resources.flatMap((resource) =>
      verbs.flatMap((verb) =>
        (resourceNames ?? [undefined]).map((name) => ({ verb, group, resource, namespace, name })),
      ),
    ),
  );
}

async function denied(api: Api, permissions: readonly Permission[]): Promise<Permission[]> {
  const unique = uniqBy(permissions, (permission) => JSON.stringify(permission));
  const answers = await all(unique.map((permission) => allowed(api, permission)));
  return unique.filter((_permission, index) => !answers[index]);
}

/**
 * The `escalate` permission that writing a role needs, or the `bind` permission that writing a binding needs. RBAC
 * waives either for a user who holds all of the role's permissions.
 */
export function escalationNeed(object: KubeObject): Need | undefined {
  const { namespace } = object.metadata;
  const { roleRef } = object as Partial<Binding>;
  if (is(object, ROLE, CLUSTER_ROLE)) return need('escalate', object);
  if (!roleRef || !is(object, ROLE_BINDING, CLUSTER_ROLE_BINDING)) return undefined;
  return need('bind', {
    ...(roleRef.kind === ROLE.kind ? ROLE : CLUSTER_ROLE),
    namespace,
    name: roleRef.name,
  });
}

async function deniedEscalations(
  api: Api,
  written: readonly KubeObject[],
  roles: readonly Role[],
): Promise<Permission[]> {
  const check = async (object: KubeObject) => {
    const needed = escalationNeed(object);
    const shortcut = needed ? await denied(api, await expand(api, needed)) : [];
    if (!needed || shortcut.length === 0) return [];
    const role =
      roles.find((each) => each === object || binds(object, each)) ??
      (await api.get<Role>(needed.on as Ref).catch(when([403], undefined)));
    const rights = role?.rules?.flatMap((rule) => granted(rule, object.metadata.namespace));
    return role && (await denied(api, rights ?? [])).length === 0 ? [] : shortcut;
  };
  return (await all(written.map(check))).flat();
}

/**
 * Returns one finding that lists every missing permission, or no finding. Each object in `written` must be the very
 * same object as in `wanted`, since they are compared by identity.
 */
export async function checkPermissions(
  api: Api,
  needs: readonly Need[],
  written: readonly KubeObject[] = [],
  wanted: readonly KubeObject[] = written,
): Promise<Finding[]> {
  const permissions = (await all(needs.map((each) => expand(api, each)))).flat();
  const roles = wanted.filter((object) => is(object, ROLE, CLUSTER_ROLE));
  const missing = (await all([denied(api, permissions), deniedEscalations(api, written, roles)])).flat();
  if (missing.length === 0) return [];
  const byResource = groupBy(
    missing,
    ({ group, resource, namespace }) =>
      `${resource}${group && `.${group}`}${namespace ? ` in ${namespace}` : ''}`,
  );
  const lines = [...byResource].map(
    ([resource, verbs]) => `  ${resource}: ${[...new Set(verbs.map(({ verb }) => verb))].join(', ')}`,
  );
  const message = `These permissions are missing:\n${lines.sort().join('\n')}`;
  const hint =
    'Have them granted, or use a context with cluster-admin rights. "tasd rbac COMMAND -f FILE" prints the roles for a config.';
  return [fault('MissingPermissions', message, hint, { subject: 'permissions' })];
}

/** Returns a handler for `.catch` that replaces a 403 with the list of all missing permissions. */
export function listingMissing(missing: () => Promise<Finding[]>): (error: unknown) => Promise<never> {
  return async (error) => {
    if (isForbidden(error)) refuseIfAny(await missing());
    throw error;
  };
}
