// The admission policy that routes pods, as the API server holds it.

import { omit } from 'es-toolkit';
import { valueAt } from '../base/data.js';
import { all } from '../base/errors.js';
import type { Api } from './client/api.js';
import { MUTATING_POLICY, MUTATING_POLICY_BINDING } from './kinds.js';
import type { Kind, KubeObject } from './objects.js';
import type { LabelSelector } from './types.js';

/** On the policy: the scheduler that it gives pods to. */
export const ROUTES_TO = 'tasd/scheduler-name';

/** On a namespace, `enabled` opts in by default. On a pod, `disabled` opts out. */
export const ROUTING_LABEL = 'tasd/routing';

/** The first Kubernetes that serves the kind as v1beta1. */
export const FIRST_POLICY_MINOR = 34;

/** The first Kubernetes that serves the kind as v1, and without a feature gate. */
const STABLE_MINOR = 36;

export function policyVersion(minor: number): string {
  return `admissionregistration.k8s.io/${minor < STABLE_MINOR ? 'v1beta1' : 'v1'}`;
}

/** Routing that is in force. */
export interface Routing {
  readonly schedulerName: string;
  readonly namespaceSelector: LabelSelector;
}

/** In whichever version the cluster serves. */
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

/** A policy acts only while it has a binding. */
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

/** With its feature gate off, an API server may serve the kind and ignore its objects. Only its metrics tell. */
export async function readPolicyGate(api: Api): Promise<boolean> {
  const { text } = await api.read<{ text: string }>('/metrics', "read the API server's metrics", {
    accept: 'text/plain',
  });
  return !/^kubernetes_feature_enabled\{name="MutatingAdmissionPolicy".*\} 0$/m.test(text);
}
