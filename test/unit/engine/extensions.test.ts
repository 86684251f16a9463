import { partition, range } from 'es-toolkit';
import { describe, expect, test } from 'vitest';
import { isFields, isList } from '../../../src/base/data.js';
import { causeFinder } from '../../../src/engine/plan/blocked.js';
import { extensionsIn, interceptsWrite, type Operation } from '../../../src/engine/plan/extensions.js';
import { gate } from '../../../src/engine/plan/gate.js';
import type { Plan } from '../../../src/engine/plan/plan.js';
import {
  planClearing,
  planDeploy,
  planRemoval,
  planUndo,
  postponementIn,
} from '../../../src/install/pipeline/plans.js';
import { ApiError } from '../../../src/kube/client/errors.js';
import { describe as nameOf, keyOf, type KubeObject } from '../../../src/kube/objects.js';
import { drawExtras } from '../../e2e/drawn-extras.js';
import { configMap, namespace, object, podSpec, rbac, workload } from '../../e2e/objects.js';
import { apiService, kindOf, server, serviceAt, webhook } from '../../e2e/operators.js';
import { changeSetOf, owned, settingsOf, stackChangeOf } from '../updaters.js';

const CLIENT = serviceAt('ns/server');
const SERVER = server('ns/server');
const MAP = configMap('ns/map', {}, { labels: { checked: 'yes' } });
const THING = object('a.test/v1', 'Thing', 'ns/thing');
const APP = workload('Deployment', 'ns/app');
const hook = (resource: string, more?: Record<string, unknown>) => webhook('hook', CLIENT, [resource], more);
const REACH = { caBundle: '', urlOf: () => 'https://server.test' };

describe('a webhook', () => {
  const selecting = (labels: object) => ({ namespaceSelector: { matchLabels: labels } });
  test.each<[string, boolean, KubeObject, KubeObject, Operation?]>([
    ['its resource', true, hook('/configmaps'), MAP],
    ['any resource', true, hook('*/*'), THING],
    ['a plural in -ies', true, hook('*/networkpolicies'), object('a.test/v1', 'NetworkPolicy', 'ns/x')],
    ['the workload whose pods it names', true, hook('/pods'), APP],
    ['a namespace with its label', true, hook('*/*', selecting({ team: 'a' })), MAP],
    [
      'a namespace whose labels are not known',
      true,
      hook('*/*', selecting({ team: 'b' })),
      configMap('far/map'),
    ],
    ['another resource', false, hook('/secrets'), MAP],
    ['another group', false, hook('b.test/things'), THING],
    ['another operation', false, hook('/configmaps', { operations: ['UPDATE'] }), MAP, 'CREATE'],
    ['other labels', false, hook('*/*', { objectSelector: { matchLabels: { checked: 'no' } } }), MAP],
    ['a namespace without its label', false, hook('*/*', selecting({ team: 'b' })), MAP],
    ['a namespace that it excludes by name', false, hook('*/*'), configMap('kube-system/map')],
    ['a webhook configuration', false, hook('*/*'), hook('/pods')],
  ])('intercepts %s: %s', (_name, expected, configuration, subject, operation = 'UPDATE') => {
    const extensions = extensionsIn([configuration], { surroundings: [namespace('ns', { team: 'a' })] });
    expect(extensions.map((each) => interceptsWrite(each, subject, [operation]))).toEqual([expected]);
  });
});

describe('a first deploy', () => {
  const mounting = (volume: object) => server('ns/server', 'good', [{ name: 'volume', ...volume }]);
  const certificate = object('b.test/v1', 'Certificate', 'ns/tls', { spec: { secretName: 'tls' } });
  const issuer = [...server('ns/issuer'), webhook('issuer', serviceAt('ns/issuer'), ['b.test/*'])];
  const maker = object('batch/v1', 'Job', 'ns/maker', {
    spec: { template: { spec: podSpec({ args: ['--secret=tls'] }) } },
  });
  const needsTls = mounting({ secret: { secretName: 'tls' } });
  const user = workload('Deployment', 'ns/user', podSpec({ envFrom: [{ configMapRef: { name: 'map' } }] }));
  const ignored = hook('*/*', { failurePolicy: 'Ignore' });

  test.each<[string, KubeObject[], string[], boolean?]>([
    ['what a webhook guards', [...SERVER, hook('a.test/*'), THING, MAP], ['thing for hook']],
    ['what it converts', [...SERVER, kindOf('a.test', 'Thing', CLIENT), THING], ['thing for things.a.test']],
    ['what it serves', [...SERVER, apiService('a.test', 'ns/server'), THING], ['thing for v1.a.test']],
    [
      'what needs a guarded object',
      [...SERVER, hook('/configmaps'), MAP, user, APP],
      ['map for hook', 'user for hook'],
    ],
    ['no volume of the server', [...mounting({ configMap: { name: 'map' } }), hook('*/*'), MAP], []],
    ['no CRD', [...SERVER, hook('*/*'), kindOf('a.test', 'Thing')], []],
    ["no Job that makes the server's Secret", [...needsTls, hook('*/*'), maker], []],
    [
      "the server's certificate for its issuer alone",
      [...needsTls, hook('a.test/*'), THING, certificate, ...issuer],
      ['thing for hook', 'tls for issuer'],
    ],
    [
      'no workload that may be behind a URL',
      [webhook('hook', { url: 'https://a.test' }, ['*/*']), APP, MAP],
      ['map for hook'],
    ],
    ['nothing for a webhook that may be ignored', [...SERVER, ignored, THING], []],
    ['an object for such a webhook with --wait', [...SERVER, ignored, THING], ['thing for hook'], true],
  ])('postpones %s', (_name, wanted, expected, enabled = false) => {
    const { waiting } = postponementIn(changeSetOf(wanted), settingsOf({ wait: { enabled } }).options);
    const lines = [...waiting].map(
      ([key, causes]) =>
        `${key.replace(/.*\//, '')} for ${causes.map(({ metadata }) => metadata.name).join()}`,
    );
    expect(lines.sort()).toEqual(expected);
  });
});

test('a write that no dry run has shown to pass waits for the pruning of a webhook that intercepts it', () => {
  const changeSet = changeSetOf([THING, MAP], [owned(hook('a.test/*'))]);
  expect([...postponementIn(changeSet, settingsOf().options).waiting.keys()]).toEqual([keyOf(THING)]);
});

describe('a refused dry run', () => {
  const policy = object('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy', 'strict');
  const binding = object('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicyBinding', 'b', {
    spec: { paramRef: { name: 'limits' } },
  });
  const quota = object('v1', 'ResourceQuota', 'ns/small');
  const namesake = object('a.test/v1', 'Thing', 'ns/map');
  const guarded = [...SERVER, hook('*/*')];
  const SILENT = 'failed calling webhook "hook.tasd.test": EOF';
  const DENIED = 'admission webhook "hook.tasd.test" denied the request: no';
  const BY_POLICY =
    "configmaps \"map\" is forbidden: ValidatingAdmissionPolicy 'strict' with binding 'b' denied request";

  test.each<
    [string, string, { written?: KubeObject[]; unchanged?: KubeObject[]; pruned?: KubeObject[] }, string?]
  >([
    ['a silent webhook of the run', SILENT, { unchanged: guarded }, 'hook'],
    ['a silent webhook that is pruned', SILENT, { pruned: guarded }, 'hook'],
    ['a webhook whose server is upgraded', DENIED, { written: SERVER, unchanged: [hook('*/*')] }, 'hook'],
    [
      "a policy's parameters",
      BY_POLICY,
      { written: [configMap('ns/limits')], unchanged: [policy, binding] },
      'limits',
    ],
    ['a policy that is changed', BY_POLICY, { written: [policy] }, 'strict'],
    [
      'a quota that is pruned',
      'configmaps "map" is forbidden: exceeded quota: small',
      { pruned: [quota] },
      'small',
    ],
    ["nothing, for someone else's webhook", SILENT.replace('hook.', 'other.'), { written: guarded }],
    ['nothing, for a webhook that stays as it is', DENIED, { unchanged: guarded, written: [APP] }],
    ['nothing, for a policy that stays as it is', BY_POLICY, { unchanged: [policy], written: [namesake] }],
    [
      'nothing, for a mistake in the object',
      'ConfigMap "map" is invalid: thing',
      { written: [THING, policy] },
    ],
  ])('is due to %s', (_name, message, { written = [], unchanged = [], pruned = [] }, expected) => {
    const wanted = [...written, ...unchanged];
    const changes = changeSetOf(wanted).changes.map((change) =>
      unchanged.includes(change.manifest) ? { ...change, verb: 'none' as const } : change,
    );
    const error = new ApiError(message.includes('failed') ? 500 : 422, { message }, 'update');
    expect(
      causeFinder({ wanted, changes, unwanted: pruned, surroundings: [] })(MAP, error)?.metadata.name,
    ).toBe(expected);
  });
});

/** The IDs of the steps that could never start, since they wait for each other. */
function deadlocked({ steps }: Plan): string[] {
  const left = new Map(steps.map((step) => [step.id, step.needs ?? []]));
  for (let size = Infinity; left.size < size;) {
    size = left.size;
    for (const [id, needs] of left) if (!needs.some((need) => left.has(need))) left.delete(id);
  }
  return [...left.keys()];
}

test('no plan for drawn extras has steps that wait for each other', () => {
  const { options } = settingsOf({ wait: { enabled: true } });
  const running = (each: KubeObject) => ({ ...owned(each), status: { replicas: 1 } });
  for (const seed of range(1, 100)) {
    const [first = [], second = []] = drawExtras(seed, REACH).sets;
    const live = first.map(running);
    const plans = [stackChangeOf(first), stackChangeOf(second, live)].flatMap((change) => [
      planDeploy(change, options),
      planClearing(change, postponementIn(change.changeSet, options), options),
    ]);
    // An undo restores some objects, and deletes the others.
    const [restored, created] = partition(live, (each) => keyOf(each).length % 3 !== seed % 3);
    const undo = {
      created: gate(
        created.map((each) => ({ component: 'rte', live: each })),
        { deleteData: true },
      ),
      restores: restored.map((each) => ({ component: 'rte', object: each })),
      present: [],
      gateFacts: {},
      inventories: [],
    };
    const removal = stackChangeOf([], live);
    const stuck = [...plans, planRemoval(removal, options), planUndo(undo, removal, [])].flatMap(deadlocked);
    expect({ seed, stuck }).toEqual({ seed, stuck: [] });
  }
});

test('a malformed extra is left for the server to refuse', () => {
  const rules = [
    { apiGroups: ['a.test'], resources: ['things'], verbs: ['update'], resourceNames: ['thing'] },
  ];
  const extras = [
    ...server('ns/server', 'good', [{ name: 'volume', secret: { secretName: 'tls' } }]),
    hook('*/*', {
      objectSelector: { matchLabels: {}, matchExpressions: [{ key: 'a', operator: 'NotIn', values: [] }] },
    }),
    kindOf('a.test', 'Thing', CLIENT),
    apiService('b.test', 'ns/server'),
    object('a.test/v1', 'Thing', 'ns/thing', { spec: { secretName: 'tls' } }),
    object('policy/v1', 'PodDisruptionBudget', 'ns/budget', {
      spec: { selector: { matchExpressions: [{ key: 'a' }] } },
    }),
    rbac('ClusterRole', 'role', {
      rules,
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: { a: 'b' } }] },
    }),
    rbac('RoleBinding', 'ns/binding', {
      roleRef: { kind: 'ClusterRole', name: 'role' },
      subjects: [{ kind: 'ServiceAccount', name: 'default' }],
    }),
  ];
  /** Each copy of a value in which one field or item has a wrong type. */
  const damaged = (value: unknown): unknown[] => {
    const inner = isList(value)
      ? value.flatMap((item, index) => damaged(item).map((each) => value.with(index, each)))
      : Object.entries(isFields(value) ? value : {}).flatMap(([key, item]) =>
          damaged(item).map((each) => ({ ...(value as object), [key]: each })),
        );
    return [null, 7, isList(value) ? {} : [], ...inner];
  };
  const { options } = settingsOf({ wait: { enabled: true } });
  const crashes = extras.flatMap((extra) => {
    const { apiVersion, kind, metadata, ...fields } = extra;
    return damaged(fields).flatMap((each) => {
      const copy = { ...(each as object), apiVersion, kind, metadata };
      try {
        postponementIn(changeSetOf(extras.map((one) => (keyOf(one) === keyOf(copy) ? copy : one))), options);
        return [];
      } catch (error) {
        return `${nameOf(extra)}: ${(error as Error).stack?.split('\n').slice(0, 2).join() ?? ''}`;
      }
    });
  });
  expect(new Set(crashes)).toEqual(new Set());
});
