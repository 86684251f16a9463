import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PHASES, stepId } from '../../../src/engine/plan/plan.js';
import { planDeploy } from '../../../src/install/pipeline/plans.js';
import { transitionIn } from '../../../src/install/pipeline/stack-change.js';
import { transition, type Transition } from '../../../src/install/updaters/transition.js';
import { namesOf } from '../../../src/kube/nodes.js';
import type { KubeObject } from '../../../src/kube/objects.js';
import type { Workload } from '../../../src/kube/types.js';
import { updaterIn } from '../../../src/stack/updaters/recognise.js';
import { configMap, object, podSpec, workload } from '../../e2e/objects.js';
import { nodesIn, owned, settingsOf, stackChangeOf, updater } from '../updaters.js';

const NODES = nodesIn('abc');
const terminating = { deletionTimestamp: '2026-01-01T00:00:00Z', uid: 'old' };
const avoiding = (app: string) => ({
  podAntiAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: [
      { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app } } },
    ],
  },
});

function inWords({ deletions, moves, refusals }: Transition): string[] {
  if (refusals.length > 0)
    return refusals.map(({ reason, nodes = [] }) => `${reason} ${nodes.join()}`.trim());
  return [
    ...namesOf(deletions).map((name) => `delete ${name}`),
    ...moves.map(({ updater: { metadata }, after, gains, others }) => {
      const first = after.length > 0 ? ` after ${namesOf(after).join()}` : '';
      const vacated =
        gains.length * others.length > 0 ? ` once ${namesOf(others).join()} left ${gains.join()}` : '';
      return `write ${metadata.name}${first}${vacated}`;
    }),
  ];
}

const theirs = updater('theirs', 'c', { uid: 'theirs' });
const ours = owned(updater('x', 'a'));

test.each<[string, Workload[], Workload[], string[]]>([
  ['a first install', [], [updater('x', 'abc')], ['write x']],
  ['an upgrade in place', [ours, theirs], [updater('x', 'a'), theirs], ['write x']],
  ['a swap', [ours], [updater('y', 'a')], ['delete x', 'write y']],
  ['a removal', [ours], [], ['delete x']],
  ['growth beside another', [ours, theirs], [updater('x', 'ab'), theirs], ['write x once theirs left n1']],
  [
    'nodes that pass from one to the other',
    [updater('x', 'ab')],
    [updater('y', 'b'), updater('x', 'a')],
    ['write x', 'write y after x once x left n1'],
  ],
  ["overlap with someone else's", [theirs], [updater('x', 'bc'), theirs], ['SecondUpdater n2']],
  ["overlap with tasd's other updater", [ours], [updater('y', 'ab'), ours], ['UpdaterInstalled n0']],
  ['overlap within the run', [], [updater('x', 'ab'), updater('y', 'bc')], ['SecondUpdater n1']],
  [
    'a trade',
    [updater('x', 'a'), updater('y', 'b')],
    [updater('x', 'b'), updater('y', 'a')],
    ['SecondUpdater'],
  ],
  [
    'a trade among three',
    [updater('x', 'a'), updater('y', 'b'), updater('z', 'c')],
    [updater('x', 'b'), updater('y', 'c'), updater('z', 'a')],
    ['SecondUpdater'],
  ],
  [
    'a trade between two that avoid each other',
    [updater('x', 'a'), updater('y', 'b')],
    [updater('x', 'b', {}, avoiding('y')), updater('y', 'a', {}, avoiding('x'))],
    ['write x', 'write y'],
  ],
  [
    'a terminating one in the way',
    [updater('x', 'a', terminating)],
    [updater('y', 'a')],
    ['delete x', 'write y'],
  ],
  [
    'a terminating one elsewhere',
    [updater('x', 'a', terminating)],
    [updater('y', 'b')],
    ['write y once x left n1'],
  ],
])('the transition for %s', (_name, before, after, expected) => {
  expect(inWords(transition(before, after, NODES))).toEqual(expected);
});

test('no step of a plan, in any order that its needs allow, puts two updaters on a node', () => {
  // Each of six pools has one of four updaters, or none.
  const layout = fc.array(fc.constantFrom<string>('w', 'x', 'y', 'z', ''), { minLength: 6, maxLength: 6 });
  const [pools, nodes] = ['abcdef', nodesIn('abcdef')];
  const updatersOf = (names: string[]) =>
    [...new Set(names.filter(Boolean))].map((name) =>
      updater(
        name,
        Array.from(pools)
          .filter((_pool, index) => names[index] === name)
          .join(''),
      ),
    );
  let handovers = 0;
  const property = fc.property(layout, layout, fc.infiniteStream(fc.nat()), (from, to, dice) => {
    const stackChange = stackChangeOf(
      updatersOf(to),
      updatersOf(from).map((each) => owned(each)),
      nodes,
    );
    const { moves, refusals } = transitionIn(stackChange);
    fc.pre(refusals.length === 0);
    if (moves.some(({ after }) => after.length > 0)) handovers++;
    const { steps } = planDeploy(stackChange, settingsOf().options);
    // A pod starts the moment that it may, and ends as late as it may: only when a step waits for that.
    const pods = from.map((name) => new Set(name ? [name] : []));
    const meant = [...from];
    const endPods = (name: string, on: (index: number) => boolean) =>
      pods.forEach((running, index) => {
        if (!on(index)) return;
        expect(meant[index], 'the wait would never end').not.toBe(name);
        running.delete(name);
      });
    const done = new Set<string>();
    for (const phase of PHASES) {
      for (let open = steps.filter((step) => step.phase === phase); open.length > 0;) {
        const free = open.filter(({ needs = [] }) =>
          needs.every((id) => done.has(id) || !steps.some((step) => step.id === id)),
        );
        const step = free[(dice.next().value as number) % free.length];
        if (!step) throw new Error('The steps wait in a circle.');
        const { name } = step.object.metadata;
        if (step.type === 'delete' || step.type === 'apply')
          meant.forEach((each, index) => each === name && (meant[index] = ''));
        if (step.type === 'apply') {
          for (const index of [...to.keys()].filter((each) => to[each] === name)) {
            meant[index] = name;
            pods[index]?.add(name);
          }
        }
        if (step.id === stepId('gone', step.object)) endPods(name, () => true);
        const move =
          step.id === stepId('vacated', step.object) && moves.find((each) => each.updater === step.object);
        for (const other of move ? namesOf(move.others) : [])
          endPods(other, (index) => !!move && move.gains.includes(`n${index}`));
        expect(pods.filter((running) => running.size > 1)).toEqual([]);
        done.add(step.id);
        open = open.filter((each) => each !== step);
      }
    }
    expect(meant).toEqual(to);
  });
  fc.assert(property, { seed: Number(process.env.TASD_TEST_SEED ?? 1), numRuns: 500 });
  expect(handovers).toBeGreaterThan(100);
});

const marks = { labels: { 'app.kubernetes.io/managed-by': 'tasd', 'app.kubernetes.io/component': 'rte' } };
const running = (name: string, container: object, metadata = {}) => {
  const daemonSet = workload('DaemonSet', name, podSpec(container));
  return { ...daemonSet, metadata: { ...daemonSet.metadata, ...metadata } };
};

test.each<[string, KubeObject, string | undefined]>([
  [
    "tasd's RTE behind a wrapper",
    running('resource-topology-exporter', { command: ['/wrap'] }, marks),
    'rte',
  ],
  ["an extra of RTE's", running('resource-topology-exporter-logs', { command: ['/tail'] }, marks), undefined],
  [
    "someone's NFD in a shell",
    running('a', { command: ['sh', '-c', 'exec /bin/nfd-topology-updater -v=1'] }),
    'nfd',
  ],
  ["someone's RTE by its image", running('a', { image: 'a.test/resource-topology-exporter:1' }), 'rte'],
  [
    "NFD's worker",
    running('a', { image: 'a.test/node-feature-discovery:1', command: ['nfd-worker'] }),
    undefined,
  ],
  ['a DaemonSet with no template', object('apps/v1', 'DaemonSet', 'a', { spec: {} }), undefined],
  ['a ConfigMap', configMap('resource-topology-exporter', {}, marks), undefined],
])('%s is recognised', (_name, subject, expected) => {
  expect(updaterIn(subject)?.name).toBe(expected);
});
