import type { Admin } from './admin.js';
import { eventually } from './processes.js';

interface Role {
  readonly metadata: { readonly namespace?: string };
  readonly rules?: readonly Partial<
    Record<'apiGroups' | 'resources' | 'resourceNames' | 'verbs', string[]>
  >[];
}

/** The authorizer reads roles and bindings from a cache. This waits until it grants a rule of each role among the objects. */
export async function awaitRoles(api: Admin, user: string, objects: readonly unknown[]): Promise<void> {
  for (const role of objects as (Role | null)[]) {
    const rule = role?.rules?.find(({ resources }) => resources);
    if (!rule) continue;
    const [resource, subresource] = rule.resources?.[0]?.split('/') ?? [];
    const resourceAttributes = {
      namespace: role?.metadata.namespace,
      verb: rule.verbs?.[0],
      group: rule.apiGroups?.[0],
      resource,
      subresource,
      name: rule.resourceNames?.[0],
    };
    const review = () =>
      api.send<{ status: { allowed: boolean } }>({
        method: 'POST',
        path: '/apis/authorization.k8s.io/v1/subjectaccessreviews',
        action: 'review access',
        body: { spec: { user, resourceAttributes } },
      });
    await eventually(async () => (await review()).status.allowed, `${user} to get its rights`);
  }
}
