import { readFileSync } from 'node:fs';
import type { KubeObject } from '../../src/kube/objects.js';
import type { Event, Pod } from '../../src/kube/types.js';

export function object(
  apiVersion: string,
  kind: string,
  path: string,
  fields: object = {},
  metadata: object = {},
): KubeObject {
  const [name = '', namespace] = path.split('/').reverse();
  return { apiVersion, kind, metadata: { name, namespace, ...metadata }, ...fields };
}

export const namespace = (name: string, labels?: object) => object('v1', 'Namespace', name, {}, { labels });
export const configMap = (path: string, data: object = { key: 'value' }, metadata?: object) =>
  object('v1', 'ConfigMap', path, { data }, metadata);
export const rbac = (kind: string, path: string, fields?: object, metadata?: object) =>
  object('rbac.authorization.k8s.io/v1', kind, path, fields, metadata);

export function podSpec(container: object = {}, spec: object = {}) {
  return { containers: [{ name: 'app', image: 'app', ...container }], ...spec };
}

export function guaranteed(cpu: string, memory = '1Gi') {
  return { resources: { limits: { cpu, memory } } };
}

export const pod = (path: string, spec: object = podSpec(), metadata?: object) =>
  object('v1', 'Pod', path, { spec }, metadata);

export function workload(
  kind: string,
  path: string,
  spec: object = podSpec(),
  more: object = {},
  labels: object = { app: path.split('/').at(-1) },
): KubeObject {
  return object('apps/v1', kind, path, {
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec }, ...more },
  });
}

/** A CRD that keeps whatever it is given. */
export function definition(
  group: string,
  kind: string,
  plural: string,
  { scope = 'Cluster', version = 'v1' } = {},
): KubeObject {
  const versions = [
    {
      name: version,
      served: true,
      storage: true,
      schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
    },
  ];
  const annotations = { 'api-approved.kubernetes.io': 'unapproved, for tests' };
  return object(
    'apiextensions.k8s.io/v1',
    'CustomResourceDefinition',
    `${plural}.${group}`,
    { spec: { group, scope, names: { kind, plural }, versions } },
    { annotations },
  );
}

export const topology = (name: string, fields: object = { zones: [] }) =>
  object('topology.node.k8s.io/v1alpha2', 'NodeResourceTopology', name, fields);

/** The pod and warning events of a rollout that failed on a real cluster. */
export function recordedFailure(name: string): { pod: Pod; status: Pod['status']; events: Event[] } {
  const { pods, events } = JSON.parse(
    readFileSync(new URL(`../data/failures/${name}.json`, import.meta.url), 'utf8'),
  ) as { pods: [Pod]; events: Event[] };
  const [recorded] = pods;
  const status = {
    ...recorded.status,
    qosClass: undefined,
    hostIP: undefined,
    hostIPs: undefined,
    podIP: undefined,
    podIPs: undefined,
  };
  return { pod: recorded, status, events: events.filter(({ type }) => type === 'Warning') };
}
