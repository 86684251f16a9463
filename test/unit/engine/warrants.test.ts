import { expect, expectTypeOf, test } from 'vitest';
import { gate, toRecreate, toUpdate } from '../../../src/engine/plan/gate.js';
import type { Step } from '../../../src/engine/plan/plan.js';
import { markOwned } from '../../../src/engine/state/ownership.js';
import {
  toDeleteRecord,
  toDeleteStray,
  toGiveUpFields,
  toReplacePod,
} from '../../../src/engine/state/warrants.js';
import type { waitFor } from '../../../src/engine/wait/wait.js';
import type { Warrant } from '../../../src/kube/client/warrant.js';
import type { Writer } from '../../../src/kube/client/writer.js';
import type { KubeObject } from '../../../src/kube/objects.js';
import type { Pod, Workload } from '../../../src/kube/types.js';
import { toEvict } from '../../../src/prepare/maintain/warrants.js';
import { configMap, object, pod, podSpec } from '../../e2e/objects.js';

type WritingMethod = 'apply' | 'patch' | 'delete' | 'create' | 'evict';

// The type checker runs over this file too, and so proves the first two tests.

test('a write takes only a warrant of its own verb', () => {
  type Taken<Method extends WritingMethod> = Parameters<Writer[Method]>[0];
  type Any = Taken<WritingMethod>;
  expectTypeOf<KubeObject>().not.toExtend<Any>();
  expectTypeOf<Pick<Warrant<'delete'>, keyof Warrant<'delete'>>>().not.toExtend<Any>();
  expectTypeOf<Warrant<'update'>>().not.toExtend<Taken<'delete'>>();
  expectTypeOf<Warrant<'delete'>>().toExtend<Taken<'delete'>>();
  expectTypeOf<Writer>().not.toHaveProperty('send');
});

test('a wait has a client that cannot write', () => {
  type OfStep = Parameters<Extract<Step, { type: 'wait' }>['until']>[0]['api'];
  type OfLoop = Parameters<typeof waitFor>[0]['api'];
  expectTypeOf<Extract<keyof OfStep, WritingMethod | 'send'>>().toBeNever();
  expectTypeOf<Extract<keyof OfLoop, WritingMethod | 'send'>>().toBeNever();
});

const by = (manager: string) => ({ managedFields: [{ manager, operation: 'Apply' }] });
const daemonSet = (manager: string) =>
  markOwned(object('apps/v1', 'DaemonSet', 'ns/rte', {}, { uid: 'set', ...by(manager) }), 'rte') as Workload;
const podOf = (uid: string) =>
  pod('ns/pod', podSpec({}, { nodeName: 'a' }), { ownerReferences: [{ uid, controller: true }] }) as Pod;
const [OWN, HELMS, FOREIGN] = [daemonSet('tasd'), daemonSet('helm'), configMap('ns/map', {}, by('someone'))];
const STATEFUL = markOwned(
  object('apps/v1', 'StatefulSet', 'ns/db', {}, { uid: 'set', ...by('tasd') }),
  'rte',
) as Workload;
const READY = { ...podOf('set'), status: { conditions: [{ type: 'Ready', status: 'True' }] } };
const node = (unschedulable: boolean) => object('v1', 'Node', 'a', { spec: { unschedulable } });
const deletion = (live: KubeObject, gateFacts = {}) =>
  gate([{ component: 'rte', live }], gateFacts).targets[0]?.warrantFor(live);
const update = (live: KubeObject, gateFacts = {}) => toUpdate({ live, manifest: live }, gateFacts);
const LABELS = { labels: { 'app.kubernetes.io/managed-by': 'tasd' } };

test.each<[string, () => unknown, boolean]>([
  ["replacing a pod of tasd's DaemonSet", () => toReplacePod(podOf('set'), OWN), true],
  ["replacing a pod of Helm's DaemonSet", () => toReplacePod(podOf('set'), HELMS), false],
  ["replacing another DaemonSet's pod", () => toReplacePod(podOf('other'), OWN), false],
  ["replacing a DaemonSet's Ready pod", () => toReplacePod(READY, OWN), true],
  ["replacing a StatefulSet's unready pod", () => toReplacePod(podOf('set'), STATEFUL), true],
  ["replacing a StatefulSet's Ready pod", () => toReplacePod(READY, STATEFUL), false],
  ["deleting tasd's object", () => deletion(OWN), true],
  ["deleting someone else's object", () => deletion(FOREIGN), false],
  ['deleting it with --adopt', () => deletion(FOREIGN, { adopt: true }), true],
  ["recreating someone else's object", () => toRecreate(FOREIGN, {}), false],
  ["updating Helm's object with --adopt", () => update(HELMS, { adopt: true }), false],
  ['updating it with --take-ownership too', () => update(HELMS, { adopt: true, takeOwnership: true }), true],
  ['giving up fields that tasd never had', () => toGiveUpFields(FOREIGN), false],
  ['deleting a record', () => toDeleteRecord(configMap('kube-system/tasd-rte', {}, LABELS)), true],
  ['deleting its namesake', () => toDeleteRecord(configMap('kube-system/tasd-rte')), false],
  ['deleting a probe', () => toDeleteStray(pod('ns/probe', podSpec(), LABELS)), true],
  ["deleting someone else's pod", () => toDeleteStray(pod('ns/app')), false],
  ['evicting from a cordoned node', () => toEvict(podOf('set'), node(true)), true],
  ['evicting from another node', () => toEvict(podOf('set'), node(false)), false],
])('%s has a warrant exactly if the rules allow it', (_name, ask, isAllowed) => {
  if (isAllowed) expect(ask()).toHaveProperty('object');
  else expect(ask).toThrow('tasd may not change');
});
