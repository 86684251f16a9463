import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { KubeObject } from '../../src/kube/objects.js';
import type { Cluster } from '../cluster/cluster.js';
import { ROOT, run, tasd, words } from '../cluster/run.js';
import { installTool } from '../cluster/tools.js';
import { applyBlindly } from './floor.js';
import { succeeded } from './measure.js';

export type Contender = (kubeconfig: string, first: boolean) => Promise<unknown>;

/** The tools, each set to install the same rendered objects and wait for them. */
export async function contenders(
  cluster: Cluster,
  components: string,
): Promise<Record<'tasd' | 'executable' | 'kubectl' | 'Helm' | 'floor', Contender>> {
  const { directory, bin } = cluster.plane;
  const platform = (await succeeded(cluster.tasd('detect'))).stdout.trim();
  const { items } = JSON.parse(
    (await succeeded(tasd(`render ${components} -P ${platform} -o json`))).stdout,
  ) as { items: KubeObject[] };
  // The CRD is there beforehand for all three, since the API server holds the first objects of a new kind for 2 s.
  const objects = items.filter(({ kind }) => kind !== 'CustomResourceDefinition');
  const chart = join(directory, `chart-${components}`);
  const manifest = join(chart, 'templates', 'all.yaml');
  mkdirSync(join(chart, 'templates'), { recursive: true });
  writeFileSync(join(chart, 'Chart.yaml'), 'apiVersion: v2\nname: stack\nversion: 1.0.0\n');
  writeFileSync(manifest, objects.map((object) => `---\n${JSON.stringify(object)}\n`).join(''));

  const helm = process.env.TASD_TEST_HELM_4 ?? join(await installTool('helm-4'), 'helm');
  const call = (program: string, args: string, KUBECONFIG: string) =>
    succeeded(run(program, words(args), { env: { KUBECONFIG, HOME: directory } }));
  return {
    tasd: (KUBECONFIG) => succeeded(tasd(`deploy ${components} --wait`, { env: { KUBECONFIG } })),
    executable: (kubeconfig) => call(join(ROOT, 'release/tasd'), `deploy ${components} --wait`, kubeconfig),
    async kubectl(kubeconfig) {
      await call(join(bin, 'kubectl'), `apply --server-side -f ${manifest}`, kubeconfig);
      for (const { kind, metadata } of objects.filter((object) =>
        /^(DaemonSet|Deployment)$/.test(object.kind),
      )) {
        await call(
          join(bin, 'kubectl'),
          `rollout status ${kind}/${metadata.name} -n ${metadata.namespace ?? ''}`,
          kubeconfig,
        );
      }
    },
    Helm: (kubeconfig, first) =>
      call(helm, `${first ? 'install' : 'upgrade'} stack ${chart} --wait`, kubeconfig),
    floor: (kubeconfig) => applyBlindly(kubeconfig, objects),
  };
}
