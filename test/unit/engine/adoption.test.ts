import { expect, test } from 'vitest';
import { KEEP_MARKS } from '../../../src/base/keep-marks.js';
import { transferredFields } from '../../../src/engine/state/adoption.js';
import { LAST_APPLIED, markOwned, ORPHANED, OWNER } from '../../../src/engine/state/ownership.js';
import { MANAGED_BY } from '../../../src/kube/labels.js';
import type { KubeObject } from '../../../src/kube/objects.js';
import { EARLIER_INSTALLS } from '../../../src/stack/predecessor.js';
import { configMap, object, workload } from '../../e2e/objects.js';

const fields = (keys: string[]) => Object.fromEntries(keys.map((key) => [`f:${key}`, {}]));
const marks = (keys: string[]) => ({ 'f:metadata': { 'f:annotations': fields(keys) } });

const KEEP = Object.keys(KEEP_MARKS);
const CLIENT = 'kubectl-client-side-apply';
const NAMED = ['kubernetes.io/metadata.name', ...KEEP];

test.each<[string, string[], string[], boolean]>([
  [CLIENT, [...KEEP, LAST_APPLIED], [MANAGED_BY], true],
  [CLIENT, KEEP, [MANAGED_BY], true],
  [CLIENT, [...KEEP, LAST_APPLIED], NAMED, true],
  ['argocd-controller', [...KEEP, LAST_APPLIED], [MANAGED_BY], true],
  ['kubectl-last-applied', [LAST_APPLIED], [MANAGED_BY], true],
  ['kubectl', NAMED, [], true],
  ['kubectl', KEEP, [MANAGED_BY], false],
  ['kubectl-annotate', NAMED, [MANAGED_BY], false],
  [CLIENT, [...KEEP, LAST_APPLIED], KEEP, false],
  [CLIENT, [...KEEP, LAST_APPLIED], [MANAGED_BY, OWNER], false],
  [CLIENT, [...KEEP, LAST_APPLIED], [MANAGED_BY, ORPHANED], false],
])('what %s owns (%j) after an apply with %j goes with an adoption: %s', (manager, owned, applied, goes) => {
  const manifest = { metadata: { annotations: Object.fromEntries(applied.map((key) => [key, 'a'])) } };
  const live = configMap(
    'ns/map',
    {},
    {
      annotations: {
        [ORPHANED]: JSON.stringify(marks([MANAGED_BY])),
        [LAST_APPLIED]: JSON.stringify(manifest),
      },
      managedFields: [{ manager, fieldsV1: marks(owned) }],
    },
  );
  const managers = transferredFields(live, EARLIER_INSTALLS.managers)?.map((entry) => entry.manager);
  expect(managers).toEqual(goes ? ['tasd'] : ['tasd', manager]);
});

const PORT = { 'k:{"port":80,"protocol":"TCP"}': { '.': {}, 'f:port': {} } };
const OTHER_PORT = { 'k:{"port":81,"protocol":"TCP"}': { '.': {}, 'f:port': {} } };

test.each<[string, KubeObject, object, object]>([
  [
    'a key that the manifest lacks',
    configMap('ns/map', { own: '' }),
    { 'f:data': fields(['own', 'theirs']) },
    { 'f:data': fields(['theirs']) },
  ],
  [
    'the volume of a claim',
    object('v1', 'PersistentVolumeClaim', 'ns/claim', { spec: { accessModes: ['ReadWriteOnce'] } }),
    { 'f:spec': fields(['accessModes', 'volumeName']) },
    { 'f:spec': fields(['volumeName']) },
  ],
  [
    'an item that the manifest lacks',
    object('v1', 'Service', 'ns/service', { spec: { ports: [{ port: 80 }] } }),
    { 'f:spec': { 'f:ports': { ...PORT, ...OTHER_PORT } } },
    { 'f:spec': { 'f:ports': OTHER_PORT } },
  ],
  [
    "a workload's replicas, but nothing of its pods",
    workload('Deployment', 'ns/app'),
    {
      'f:spec': { ...fields(['replicas', 'strategy']), 'f:template': { 'f:spec': fields(['nodeSelector']) } },
    },
    { 'f:spec': fields(['replicas']) },
  ],
])('whoever restored an object keeps %s', (_name, given, owned, left) => {
  const manifest = markOwned(given, 'rte');
  const managedFields = [{ manager: 'kubectl-create', fieldsV1: { ...marks([OWNER]), ...owned } }];
  const live = { ...manifest, metadata: { ...manifest.metadata, managedFields } };
  expect(transferredFields(live, EARLIER_INSTALLS.managers, manifest)?.at(-1)?.fieldsV1).toEqual(left);
});
