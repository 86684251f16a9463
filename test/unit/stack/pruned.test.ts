import { expect, test } from 'vitest';
import { type KubeObject, refOf } from '../../../src/kube/objects.js';
import { withoutPruned } from '../../../src/stack/snapshot/stack.js';
import { configMap, workload } from '../../e2e/objects.js';
import { owned } from '../updaters.js';

const [MAP, OTHER, APP] = [configMap('ns/map'), configMap('ns/other'), workload('Deployment', 'ns/app')];
const ALL = [MAP, OTHER, APP];
const ENDING = workload('Deployment', 'ns/app');
ENDING.metadata.deletionTimestamp = 'now';

test.each<[string, KubeObject[], KubeObject[], string[] | undefined]>([
  ['every wanted member, even a missing one', [], [], ['map', 'other', 'app']],
  ['no member that was pruned', [MAP], [APP], ['other', 'app']],
  ['no member that is being pruned', [APP], [MAP, ENDING], ['map', 'other']],
  ['a member that is yet to be pruned', [MAP], ALL, ['map', 'other', 'app']],
  ['a retired component whose workload still runs', ALL, [APP], ['app']],
  ['no retired component whose workload is gone', ALL, [MAP], undefined],
])('status checks %s', (_name, unwanted, present, expected) => {
  const inventory = { component: 'rte', content: { members: ALL.map(refOf), unwanted: unwanted.map(refOf) } };
  const members = ALL.map(refOf).map((ref) => ({
    ref,
    live: present.map((each) => owned(each)).find(({ metadata }) => metadata.name === ref.name),
  }));
  expect(withoutPruned({ inventory, members })?.members.map(({ ref }) => ref.name)).toEqual(expected);
});
