import { range } from 'es-toolkit';
import { expect, test } from 'vitest';
import type { KubeObject } from '../../../src/kube/objects.js';
import { eventually } from '../../cluster/processes.js';
import { drawExtras } from '../drawn-extras.js';
import { changes, Harness } from '../harness.js';
import { recordedFailure } from '../objects.js';
import { runOperators } from '../operators.js';

const h = new Harness({ workers: 1, keepApi: false });
const running = runOperators(h);

const [SEED, RUNS] = [Number(process.env.TASD_TEST_SEED ?? 1), Number(process.env.TASD_TEST_RUNS ?? 3)];
const APPLIES = 8;

/** Whether repeating "kubectl apply" gets all objects in, and all Deployments rolled out. */
async function kubectlConverges(home: string, extras: KubeObject[]): Promise<boolean> {
  const succeeds = (args: string) =>
    h.kubectl(args).then(
      () => true,
      () => false,
    );
  const file = h.file(...extras);
  for (let round = 0; round < APPLIES; round++) {
    const applied = await succeeds(`apply -f ${file}`);
    if ((await succeeds(`rollout status deployment -n ${home} --timeout=2s`)) && applied) return true;
  }
  return false;
}

/** Makes the pods of a Deployment crash until it has another image. */
async function crash(home: string, app: string): Promise<void> {
  const { fate } = h.nodes;
  const isBroken: typeof h.nodes.lingers = ({ metadata, spec }) =>
    metadata.namespace === home && metadata.labels?.app === app && spec?.containers[0]?.image === 'one';
  h.nodes.fate = (pod) => (isBroken(pod) ? recordedFailure('crash-loop') : fate(pod));
  const isReady: typeof isBroken = ({ status }) =>
    !!status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True');
  await eventually(() => ![...h.nodes.pods.values()].some((pod) => isBroken(pod) && isReady(pod)));
}

test.each(range(SEED, SEED + RUNS))(
  'one deploy converges wherever repeating kubectl apply does, with seed %i',
  async (seed) => {
    const { servers } = running;
    const { home, sets, breaks } = drawExtras(seed, servers);
    for (const [index, extras] of sets.entries()) {
      if (index > 0 && breaks) await crash(home, breaks);
      const args = `deploy api --extra ${h.file(...extras)} --wait -T 60s`;
      const { code, stderr } = await h.tasd(args);
      if (code !== 0) {
        // A first install always has an order that works. An upgrade has none if a dead webhook guards its own server.
        expect({ index, converges: await kubectlConverges(home, extras) }, stderr).toEqual({
          index: 1,
          converges: false,
        });
        return;
      }
      expect(changes(await h.json(0, args))).toEqual([]);
    }
    await h.ok('remove -T 60s');
  },
  240_000,
);
