import { omit } from 'es-toolkit';
import { describe, expect, test } from 'vitest';
import type { Fields } from '../../../src/base/data.js';
import type { ChangeSet } from '../../../src/engine/plan/change-set.js';
import { deploySteps, intentSteps } from '../../../src/engine/plan/deploy.js';
import { gate } from '../../../src/engine/plan/gate.js';
import { PHASES, type Plan } from '../../../src/engine/plan/plan.js';
import { waitStep } from '../../../src/engine/plan/steps.js';
import { appliedPart, restoringManifest } from '../../../src/engine/state/managed-fields.js';
import { transferredFields } from '../../../src/engine/state/adoption.js';
import { toWaitables } from '../../../src/engine/waitable.js';
import { reasonToKeep } from '../../../src/install/guards/contents.js';
import { planDeploy, planRemoval, planUndo } from '../../../src/install/pipeline/plans.js';
import { namesOf } from '../../../src/kube/nodes.js';
import { type KubeObject, refOf } from '../../../src/kube/objects.js';
import { EARLIER_INSTALLS } from '../../../src/stack/predecessor.js';
import { configMap, definition, namespace, object, rbac, workload } from '../../e2e/objects.js';
import { changeSetOf, owned, settingsOf, stackChangeOf, updater } from '../updaters.js';

const NS = namespace('ns');
const MAP = configMap('ns/map');
const ROLE = rbac('Role', 'ns/role');
const BINDING = rbac('RoleBinding', 'ns/binding', {
  roleRef: { kind: 'Role', name: 'role' },
  subjects: [{ kind: 'ServiceAccount', name: 'default' }],
});
const APP = workload('Deployment', 'ns/app');
const CLAIM = object('v1', 'PersistentVolumeClaim', 'ns/claim');
const WIDGETS = definition('a.test', 'Widget', 'widgets');
const short = (id: string) => id.replace(/\S*\//, '');

/** Each phase that has steps, with their IDs. */
function phasesOf({ steps }: Plan): string[] {
  return PHASES.flatMap((phase) => {
    const own = steps.filter((step) => step.phase === phase);
    const names = own.map(({ type, id }) => (type === 'record' ? 'inventory' : short(id)));
    return own.length > 0 ? `${phase}: ${names.join(', ')}` : [];
  });
}

function needsOf({ steps }: Plan, id: string): string[] {
  const needs = steps.find((step) => short(step.id) === id)?.needs ?? ['no such step'];
  return needs
    .filter((each) => !each.includes('/') || steps.some((step) => step.id === each))
    .map(short)
    .sort();
}

describe('ordering', () => {
  const entries = [APP, BINDING, MAP, object('a.test/v1', 'Widget', 'widget'), ROLE, NS].map((each) => ({
    component: 'own',
    object: each,
  }));
  const others = [
    { component: 'base', object: WIDGETS },
    { component: 'apart', object: configMap('other/far') },
  ];
  const arranged = toWaitables([...entries, ...others], new Map([['own', ['base']]]));

  test('goes by stage, and within one as given', () => {
    expect(namesOf(arranged.map((each) => each.object))).toEqual([
      'ns',
      'widgets.a.test',
      'map',
      'widget',
      'role',
      'far',
      'binding',
      'app',
    ]);
  });

  test.each([
    ['ns', []],
    ['map', ['ns']],
    ['widget', ['widgets.a.test']],
    ['binding', ['ns', 'role']],
    ['far', []],
    ['app', ['binding', 'ns', 'role', 'widgets.a.test']],
  ])('has %s need %j', (name, needs) => {
    expect(
      arranged
        .find((each) => each.object.metadata.name === name)
        ?.needs.map(short)
        .sort(),
    ).toEqual(needs);
  });
});

describe('a plan', () => {
  const live = [NS, CLAIM, MAP, BINDING, APP].map((each) => owned(each));
  const waits = settingsOf({ wait: { enabled: true } }).options;
  const plain = settingsOf().options;
  const found = stackChangeOf([], live);
  const { prune, inventories } = found.changeSet;
  const removal = {
    ...found,
    changeSet: { ...found.changeSet, prune: { ...prune, removedInventories: inventories } },
  };
  const swap = stackChangeOf([updater('new', 'a')], [owned(updater('old', 'a'))]);
  const undo = {
    created: gate(
      [owned(updater('new', 'a')), owned(ROLE)].map((each) => ({ component: 'rte', live: each })),
    ),
    restores: [owned(updater('old', 'a')), MAP].map((each) => ({ component: 'rte', object: each })),
    present: [],
    gateFacts: {},
    inventories: [],
  };
  const rollback = planUndo(undo, { ...swap, updaters: [owned(updater('new', 'a'))] }, []);

  test.each<[string, Plan, string[]]>([
    [
      'records before it writes, and waits for a CRD even without --wait',
      planDeploy(stackChangeOf([WIDGETS]), plain),
      [
        'record intent: inventory',
        'apply: write widgets.a.test, established widgets.a.test',
        'record applied: inventory',
        'record result: inventory',
      ],
    ],
    [
      'prunes in reverse order, and what holds data only after the wait',
      planDeploy(stackChangeOf([configMap('kept')], live), waits),
      [
        'record intent: inventory',
        'apply: write kept',
        'record applied: inventory',
        'delete workloads: delete app',
        'delete bindings: delete binding',
        'delete plain: delete map',
        'clean up: sweep tasd-rte',
        'await ready: ready kept',
        'retire: delete claim',
        'delete containers: delete ns',
        'await gone: gone ns, gone claim, gone map, gone binding, gone app',
        'record result: inventory',
      ],
    ],
    [
      'removes the inventory last',
      planRemoval(removal, plain),
      [
        'delete workloads: delete app',
        'delete bindings: delete binding',
        'delete plain: delete map',
        'clean up: sweep tasd-rte',
        'retire: delete claim',
        'delete containers: delete ns',
        'record result: inventory',
      ],
    ],
    [
      'clears the old updater away among the writes, and leaves the NRTs to the new one',
      planDeploy(swap, plain),
      [
        'record intent: inventory',
        'apply: delete old, gone old, vacated new, write new',
        'record applied: inventory',
        'record result: inventory',
      ],
    ],
  ])('%s', (_name, plan, expected) => {
    expect(phasesOf(plan)).toEqual(expected);
  });

  test.each<[string, Plan, string[]]>([
    ['write new', planDeploy(swap, plain), ['gone old', 'vacated new']],
    [
      'write widget',
      planDeploy(stackChangeOf([WIDGETS, object('a.test/v1', 'Widget', 'widget')]), plain),
      ['established widgets.a.test', 'write widgets.a.test'],
    ],
    [
      'write map',
      planDeploy(stackChangeOf([MAP], [configMap('ns/map', {}, { deletionTimestamp: 'now' })]), plain),
      ['gone map'],
    ],
    [
      'delete ns',
      planRemoval(removal, plain),
      ['delete app', 'delete binding', 'delete claim', 'delete map', 'sweep tasd-rte'],
    ],
    ['write old', rollback, ['gone new', 'vacated old', 'write map']],
  ])('holds "%s" back', (id, plan, needs) => {
    expect([...new Set(needsOf(plan, id))]).toEqual(needs);
  });

  test.each<[string, Partial<ChangeSet>, string[]]>([
    ['named', {}, ['kept']],
    ['only implied', { implied: ['rte'] }, ['kept', 'map']],
  ])('leaves the inventory of a component that is %s listing %j', (_name, more, expected) => {
    const result = deploySteps(
      changeSetOf([configMap('kept')], [MAP], more),
      reasonToKeep,
      (target) => waitStep('ready', 'await ready', target, () => Promise.resolve()),
      false,
    ).at(-1);
    expect(result?.type === 'record' && result.content.members.map(({ name }) => name)).toEqual(expected);
  });

  const OTHER = configMap('ns/other');
  const marked = [
    { component: 'rte', content: { members: [MAP, OTHER].map(refOf), unwanted: [refOf(MAP)] } },
  ];
  const outOfScope = [MAP, OTHER].map((each) => ({ component: 'rte', ref: refOf(each) }));
  const trial = { nodes: [], changes: [], unsaved: [refOf(APP)] };

  test.each<[string, ChangeSet, string[], typeof trial?]>([
    ['what it prunes', changeSetOf([OTHER], [owned(MAP), owned(OTHER)]), ['map']],
    ['all of a component that it retires', changeSetOf([], [owned(MAP)]), ['map']],
    ['what an earlier run has pruned', changeSetOf([OTHER], [], { inventories: marked }), ['map']],
    ['nothing that it wants again', changeSetOf([MAP, OTHER], [], { inventories: marked }), []],
    ['nothing new outside its scope', changeSetOf([APP], [], { inventories: marked, outOfScope }), ['map']],
    [
      'nothing that an implied component gets back',
      changeSetOf([MAP], [], { inventories: marked, implied: ['rte'] }),
      [],
    ],
    ['nothing during a canary', changeSetOf([OTHER], [owned(MAP)]), [], trial],
  ])('first marks as unwanted %s', (_name, changeSet, expected, canary) => {
    const [step] = intentSteps(changeSet, 'record intent', () => canary);
    expect(step?.type === 'record' && step.content.unwanted?.map(({ name }) => name)).toEqual(expected);
  });
});

describe('managed fields', () => {
  const entry = (manager: string, fieldsV1: Fields, operation = 'Apply') => ({
    manager,
    operation,
    fieldsV1,
  });
  const data = (...keys: string[]) => ({ 'f:data': Object.fromEntries(keys.map((key) => [`f:${key}`, {}])) });
  const map = (values: object, ...managedFields: object[]) => configMap('map', values, { managedFields });
  const containers = { 'f:spec': { 'f:containers': { 'k:{"name":"a"}': { '.': {}, 'f:name': {} } } } };
  const pod = { spec: { containers: [{ name: 'a', image: 'theirs' }, { name: 'injected' }] } };

  test.each<[string, KubeObject, object]>([
    [
      'its own keys',
      map({ a: '1', b: '2' }, entry('tasd', data('a')), entry('other', data('b'))),
      { data: { a: '1' } },
    ],
    ['nothing of a mere update', map({ a: '1' }, entry('tasd', data('a'), 'Update')), {}],
    ['nothing that was deleted', map({ b: '2' }, entry('tasd', data('a', 'b'))), { data: { b: '2' } }],
    [
      'its items of a list',
      object('v1', 'Pod', 'map', pod, { managedFields: [entry('tasd', containers)] }),
      { spec: { containers: [{ name: 'a' }] } },
    ],
  ])("tasd's applied part is %s", (_name, live, expected) => {
    expect(omit(appliedPart(live), ['apiVersion', 'kind', 'metadata'])).toEqual(expected);
  });

  test.each<[string, KubeObject, KubeObject, object]>([
    [
      'drops what the run added',
      map({ a: '1' }, entry('tasd', data('a'))),
      map({ a: '2', b: '2' }, entry('tasd', data('a', 'b'))),
      { a: '1' },
    ],
    [
      'gives back what it forced',
      map({ a: '1', b: 'theirs' }, entry('tasd', data('a')), entry('other', data('b'))),
      map({ a: '1', b: '2' }, entry('tasd', data('a', 'b'))),
      { a: '1', b: 'theirs' },
    ],
    [
      'leaves what someone else has set since',
      map({ a: '1', b: '1' }, entry('tasd', data('a', 'b'))),
      map({ a: '2', b: '3' }, entry('tasd', data('a')), entry('other', data('b'))),
      { a: '1' },
    ],
    [
      'gives back what an adoption shed',
      map({ old: '1' }, entry('deployer', data('old'), 'Update')),
      map({ a: '1' }, entry('tasd', data('a'))),
      { old: '1' },
    ],
  ])('a restore %s', (_name, before, now, expected) => {
    expect(restoringManifest(before, now).data).toEqual(expected);
  });

  test.each<[string[], string[] | undefined]>([
    [['tasd', 'kubectl-edit'], undefined],
    [
      ['deployer', 'kubectl-edit'],
      ['tasd', 'kubectl-edit'],
    ],
    [
      ['kubectl-create', 'deployer-v2', 'operator'],
      ['tasd', 'operator'],
    ],
    [
      ['script', 'operator'],
      ['tasd', 'operator'],
    ],
  ])('adoption turns the managers %j into %j', (managers, expected) => {
    const live = map({}, ...managers.map((manager) => entry(manager, data(manager))));
    expect(transferredFields(live, EARLIER_INSTALLS.managers)?.map(({ manager }) => manager)).toEqual(
      expected,
    );
  });
});
