import { expect, test } from 'vitest';
import { withoutFilledPlaceholders } from '../../../src/engine/plan/placeholders.js';
import type { KubeObject } from '../../../src/kube/objects.js';
import { configMap, object } from '../../e2e/objects.js';

const applied = (live: KubeObject, fieldsV1: object = {}): KubeObject => ({
  ...live,
  metadata: {
    ...live.metadata,
    managedFields: [{ manager: 'tasd', operation: 'Apply', fieldsV1: { ...fieldsV1 } }],
  },
});
const secret = (data?: object) => object('v1', 'Secret', 'ns/tls', data && { data });
const webhooks = (clientConfig: object) =>
  object('admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration', 'hook', {
    webhooks: [{ name: 'a', clientConfig }],
  });
const apiService = (spec: object) => object('apiregistration.k8s.io/v1', 'APIService', 'v1.test', { spec });

test.each<[string, KubeObject, KubeObject, KubeObject | undefined]>([
  [
    'a filled key',
    secret({ key: '', own: 'eA==' }),
    applied(secret({ key: 'eA==' })),
    secret({ own: 'eA==' }),
  ],
  ['the only key', secret({ key: 'Cg==' }), applied(secret({ key: 'eA==' })), secret()],
  [
    'a key of a ConfigMap',
    configMap('ns/ca', { ca: '', a: 'b' }),
    applied(configMap('ns/ca', { ca: 'x' })),
    configMap('ns/ca', { a: 'b' }),
  ],
  [
    "a webhook's caBundle",
    webhooks({ caBundle: 'Cg==' }),
    applied(webhooks({ caBundle: 'eA==' })),
    webhooks({}),
  ],
  [
    "an APIService's caBundle",
    apiService({ caBundle: '' }),
    applied(apiService({ caBundle: 'eA==' })),
    apiService({}),
  ],
  ['a key that nobody has filled', secret({ key: '' }), applied(secret({})), undefined],
  ['a key that is no placeholder', secret({ key: 'eQ==' }), applied(secret({ key: 'eA==' })), undefined],
  [
    'a key that tasd itself had filled',
    secret({ key: '' }),
    applied(secret({ key: 'eA==' }), { 'f:data': { 'f:key': {} } }),
    undefined,
  ],
])(
  '%s is left out of the manifest exactly if it is a placeholder that someone filled',
  (_name, manifest, live, expected) => {
    expect(withoutFilledPlaceholders(manifest, live)).toEqual(expected ?? manifest);
  },
);
