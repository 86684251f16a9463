import { afterEach, beforeEach } from 'vitest';
import type { KubeObject } from '../../src/kube/objects.js';
import { Client } from '../cluster/client.js';
import { ExtensionServers } from '../cluster/extension-servers.js';
import type { Pod, Resource } from '../cluster/models.js';
import type { Harness } from './harness.js';
import { definition, object, podSpec, recordedFailure, workload } from './objects.js';

/** The group of the kind Certificate. For each such object, a Secret is made whose name is in `spec.secretName`. */
export const ISSUER_GROUP = 'issuer.tasd.test';

/** Runs the programs in the pods of operators for each test. A pod waits for its volumes, and the image "bad" crashes. */
export function runOperators(h: Harness): { servers: ExtensionServers } {
  const running = {} as { servers: ExtensionServers };
  beforeEach(async () => {
    const { plane } = h.cluster;
    const api = new Client(plane, plane.tokens.admin);
    const [secrets, configMaps] = ['secrets', 'configmaps'].map((plural) =>
      api.follow(`/api/v1/${plural}`, () => undefined),
    );
    const certificates = api.follow<Resource>(`/apis/${ISSUER_GROUP}/v1/certificates`, () => undefined);
    const issuing = setInterval(() => {
      for (const { metadata, spec } of certificates.values()) {
        const [{ secretName: name }, namespace] = [spec as { secretName: string }, metadata.namespace ?? ''];
        if (!secrets?.has(`${namespace}/${name}`))
          api
            .send('POST', `/api/v1/namespaces/${namespace}/secrets`, { metadata: { name } })
            .catch(() => undefined);
      }
    }, 200);
    const lacksVolume = ({ metadata: { namespace = '' }, spec }: Pod) =>
      spec?.volumes?.some(({ secret, configMap }) =>
        secret
          ? !secret.optional && !secrets?.has(`${namespace}/${secret.secretName ?? ''}`)
          : configMap && !configMap.optional && !configMaps?.has(`${namespace}/${configMap.name ?? ''}`),
      );
    h.nodes.fate = (pod) => {
      if (pod.spec?.containers[0]?.image === 'bad') return recordedFailure('crash-loop');
      return lacksVolume(pod) ? 'hold' : undefined;
    };
    running.servers = new ExtensionServers(plane, h.nodes);
    await running.servers.listening;
    return () => {
      clearInterval(issuing);
      api.close();
    };
  });
  afterEach(() => running.servers.close());
  return running;
}

/** A Deployment and its Service. */
export function server(
  path: string,
  image = 'good',
  volumes: object[] = [],
  more: object = {},
): KubeObject[] {
  const selector = { app: path.split('/').at(-1) };
  return [
    workload('Deployment', path, podSpec({ image }, { volumes }), more),
    object('v1', 'Service', path, { spec: { selector, ports: [{ port: 443 }] } }),
  ];
}

export function serviceAt(path: string): { service: object } {
  const [namespace, name] = path.split('/');
  return { service: { namespace, name } };
}

/** A webhook for these resources, given as "group/plural". It leaves the namespace of tasd's records alone. */
export function webhook(
  name: string,
  clientConfig: object,
  resources: readonly string[],
  { operations = ['CREATE', 'UPDATE', 'DELETE'], type = 'Validating', ...more }: Record<string, unknown> = {},
): KubeObject {
  const rules = resources
    .map((each) => each.split('/'))
    .map(([group, plural]) => ({ apiGroups: [group], apiVersions: ['*'], resources: [plural], operations }));
  const outside = { key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: ['kube-system'] };
  return object('admissionregistration.k8s.io/v1', `${String(type)}WebhookConfiguration`, name, {
    webhooks: [
      {
        name: `${name}.tasd.test`,
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        timeoutSeconds: 5,
        clientConfig,
        rules,
        namespaceSelector: { matchExpressions: [outside] },
        ...more,
      },
    ],
  });
}

/** A namespaced CRD. With `clientConfig`, it also serves v2, to which a webhook converts. */
export function kindOf(group: string, kind: string, clientConfig?: object): KubeObject {
  const crd = definition(group, kind, `${kind.toLowerCase()}s`, { scope: 'Namespaced' });
  if (!clientConfig) return crd;
  const { versions } = crd.spec as { versions: object[] };
  const conversion = { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: ['v1'] } };
  const both = [...versions, { ...versions[0], name: 'v2', storage: false }];
  return { ...crd, spec: { ...(crd.spec as object), conversion, versions: both } };
}

export function apiService(group: string, path: string): KubeObject {
  const priorities = { groupPriorityMinimum: 100, versionPriority: 10 };
  return object('apiregistration.k8s.io/v1', 'APIService', `v1.${group}`, {
    spec: { group, version: 'v1', insecureSkipTLSVerify: true, ...priorities, ...serviceAt(path) },
  });
}
