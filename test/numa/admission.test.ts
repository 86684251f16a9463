import { describe, expect, test } from 'vitest';
import type { ExplainReport } from '../../src/check/explain.js';
import { generatePods } from './generate.js';
import { Harness } from './harness.js';
import { ALIGNING } from './machine.js';
import { askKubelet, podOf, type PodShape, runPod, type Verdict } from './pods.js';

const SEED = Number(process.env.TASD_TEST_SEED ?? 1);
const PODS_PER_SCENE = 16;
const REFUSALS = ['TopologyAffinityError', 'SMTAlignmentError', 'UnexpectedAdmissionError'];

interface Scene {
  readonly title: string;
  readonly kubelet: object;
  /** Pods that run all along. */
  readonly residents: readonly PodShape[];
}

const sized = (cpu: string, memory: string, more = {}) => ({ limits: { cpu, memory, ...more } });
const resident = (...amounts: Parameters<typeof sized>): PodShape => ({ apps: [sized(...amounts)] });
const kubelet = (topologyManagerPolicy: string, topologyManagerScope: string, more = {}) => ({
  ...ALIGNING,
  topologyManagerPolicy,
  topologyManagerScope,
  ...more,
});
const WHOLE_CORES = { cpuManagerPolicyOptions: { 'full-pcpus-only': 'true' } };

const SCENES: readonly Scene[] = [
  {
    title: 'single-numa-node, beside a pod whose finished init container holds CPUs',
    kubelet: kubelet('single-numa-node', 'container'),
    residents: [{ inits: [sized('4', '32Mi')], apps: [sized('2', '400Mi')] }],
  },
  {
    title: 'single-numa-node in pod scope, beside a pod with a sidecar and hugepages',
    kubelet: kubelet('single-numa-node', 'pod'),
    residents: [
      {
        inits: [{ ...sized('1', '32Mi'), sidecar: true }],
        apps: [sized('1', '500Mi', { 'hugepages-2Mi': '64Mi' })],
      },
    ],
  },
  {
    title: 'single-numa-node with whole cores',
    kubelet: kubelet('single-numa-node', 'container', WHOLE_CORES),
    residents: [resident('2', '200Mi')],
  },
  { title: 'restricted, on an idle node', kubelet: kubelet('restricted', 'container'), residents: [] },
  {
    title: 'restricted, beside a pod whose memory spans both zones',
    kubelet: kubelet('restricted', 'container'),
    residents: [resident('500m', '2000Mi')],
  },
  {
    title: 'restricted in pod scope with whole cores, on an idle node',
    kubelet: kubelet('restricted', 'pod', WHOLE_CORES),
    residents: [],
  },
  {
    title: 'best-effort, beside a pod in one zone',
    kubelet: kubelet('best-effort', 'container'),
    residents: [resident('2', '600Mi')],
  },
  {
    title: 'best-effort in pod scope, on an idle node',
    kubelet: kubelet('best-effort', 'pod'),
    residents: [],
  },
];

const numa = new Harness();

async function askTasd(shape: PodShape) {
  const file = numa.machine.plane.file('asked.json', podOf('asked', shape));
  const { stdout, stderr } = await numa.machine.tasd(['explain', file, '-o', 'json']);
  const { nodes } = JSON.parse(stdout) as ExplainReport;
  if (!nodes[0]) throw new Error(`explain judged no node:\n${stderr}${stdout}`);
  const { admitted, refusal, certain, eligible } = nodes[0];
  return { admitted, refusal, certain, eligible };
}

interface Case {
  readonly shape: PodShape;
  readonly kubelet: Verdict;
  readonly tasd: Awaited<ReturnType<typeof askTasd>>;
}

/** The kubelet asks its managers first, and looks at the room on the whole node only after they have agreed. */
function isWrong({ kubelet: { reason }, tasd }: Case): boolean {
  const refusal = REFUSALS.find((each) => each === reason);
  if (!refusal && tasd.eligible !== (reason === undefined)) return true;
  return tasd.certain && (tasd.admitted ? refusal !== undefined : !refusal || tasd.refusal !== refusal);
}

describe(`explain and the kubelet, with the pods of seed ${SEED}`, () => {
  const cases: Case[] = [];

  test.each(SCENES.map((scene) => [scene.title, scene] as const))('agree under %s', async (_title, scene) => {
    await numa.updater.pause();
    await numa.machine.configure(scene.kubelet);
    for (const shape of scene.residents) await runPod(numa.machine, shape);
    await numa.updater.publish();

    const own: Case[] = [];
    for (const shape of generatePods(SEED * 100 + SCENES.indexOf(scene), PODS_PER_SCENE))
      own.push({ shape, tasd: await askTasd(shape), kubelet: await askKubelet(numa.machine, shape) });
    cases.push(...own);
    expect(own.filter(isWrong).map((each) => JSON.stringify(each))).toEqual([]);
  });

  test('meet with admission and with each refusal', () => {
    const answers = new Set(cases.map(({ kubelet }) => kubelet.reason));
    expect([...answers]).toEqual(expect.arrayContaining([undefined, ...REFUSALS]));
  });

  test('leave at most 15% of the verdicts uncertain', async ({ annotate }) => {
    const certain = cases.filter(({ tasd }) => tasd.certain).length;
    const admitted = cases.filter(({ kubelet }) => !kubelet.reason).length;
    await annotate(
      `Of ${cases.length} pods, the kubelet admitted ${admitted}. ${certain} verdicts were certain.`,
    );
    expect(certain / cases.length).toBeGreaterThanOrEqual(0.85);
  });
});
