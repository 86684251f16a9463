// Reads and describes the MutatingAdmissionPolicy that routes pods to the stack's scheduler.

import { omit } from 'es-toolkit';
import { valueAt } from '../base/data.js';
import { all } from '../base/errors.js';
import type { Api } from './client/api.js';
import { MUTATING_POLICY, MUTATING_POLICY_BINDING } from './kinds.js';
import type { Kind, KubeObject } from './objects.js';
import type { LabelSelector } from './types.js';

/** The policy's annotation that names the scheduler to which it routes pods. */
export const ROUTES_TO = 'tasd/scheduler-name';

/** The label that controls routing. By default, `enabled` opts a namespace in. On a pod, `disabled` opts the pod out. */
export const ROUTING_LABEL = 'tasd/routing';

/** The first Kubernetes minor that serves MutatingAdmissionPolicy as v1beta1. */
export const FIRST_POLICY_MINOR = 34;

/** The first Kubernetes minor that serves MutatingAdmissionPolicy as v1, and without a feature gate. */
const STABLE_MINOR = 36;

export function policyVersion(minor: number): string {
  return `admissionregistration.k8s.io/${minor < STABLE_MINOR ? 'v1beta1' : 'v1'}`;
}

/** Routing that is in force. */
export interface Routing {
  readonly schedulerName: string;
  readonly namespaceSelector: LabelSelector;
}

/** Lists an admission policy kind in whichever API version the cluster serves. */
async function listServed(api: Api, kind: Kind): Promise<KubeObject[]> {
  const versions = [STABLE_MINOR, STABLE_MINOR - 1].map(policyVersion);
  const lists = await all(versions.map((apiVersion) => api.list({ ...kind, apiVersion })));
  return lists.find(({ length }) => length > 0) ?? [];
}

export function routesTo({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[ROUTES_TO];
}

/** The policy in a form that matches no pod, and that names no scheduler. */
export function paused(policy: KubeObject): KubeObject {
  const annotations = omit(policy.metadata.annotations ?? {}, [ROUTES_TO]);
  const spec = { ...(policy.spec as object), matchConditions: [{ name: 'paused', expression: 'false' }] };
  return { ...policy, metadata: { ...policy.metadata, annotations }, spec };
}

export async function listRoutingPolicies(api: Api): Promise<KubeObject[]> {
  return (await listServed(api, MUTATING_POLICY)).filter(routesTo);
}

/** Reads the routing that is in force. A policy without a binding has no effect, so it does not count. */
export async function readRouting(api: Api): Promise<Routing | undefined> {
  const [policies, bindings] = await all([
    listRoutingPolicies(api),
    listServed(api, MUTATING_POLICY_BINDING),
  ]);
  const bound = bindings.map((each) => valueAt(each, ['spec', 'policyName']));
  const policy = policies.find(({ metadata }) => bound.includes(metadata.name));
  return (
    policy && {
      schedulerName: routesTo(policy) ?? '',
      namespaceSelector: valueAt(policy, ['spec', 'matchConstraints', 'namespaceSelector']) ?? {},
    }
  );
}

/**
 * Whether the feature gate MutatingAdmissionPolicy is on.
 * With the gate off, an API server may still serve the kind and ignore its objects, so only the server's metrics tell.
 */
export async function readPolicyGate(api: Api): Promise<boolean> {
  const { text } = await api.read<{ text: string }>('/metrics', "read the API server's metrics", {
    accept: 'text/plain',
  });
  return !/^kubernetes_feature_enabled\{name="MutatingAdmissionPolicy".*\} 0$/m.test(text);
}
