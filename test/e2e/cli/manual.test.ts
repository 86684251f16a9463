import yaml from 'js-yaml';
import {
  chmodSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { POD } from '../../../src/kube/kinds.js';
import { type KubeletConfig, UNALIGNED } from '../../cluster/kubelets.js';
import { findHelm } from '../../cluster/programs.js';
import { CLI, ROOT, run } from '../../cluster/run.js';
import { Harness } from '../harness.js';
import { blocks } from '../manual.js';

const h = new Harness();
let folder = '';

/** What the example for kubeadm calls on a node. The kubelet does not start on stale state. */
const STAND_INS = {
  ssh: 'shift 3; exec sh -c "$*"',
  sudo: 'exec "$@"',
  systemctl: '[ "$1" = stop ] || { [ ! -e cpu_manager_state ] && cp config.yaml running.yaml; }',
};

/** Runs each line as a reader would, in a folder that has the manual's first tasd.yaml. */
async function follow(block: string): Promise<void> {
  const { bin, kubeconfig } = h.cluster.plane;
  const env = {
    PATH: `${folder}:${bin}:${process.env.PATH ?? ''}`,
    HOME: folder,
    KUBECONFIG: kubeconfig,
    KUBELET_DIR: folder,
  };
  for (const line of block.trim().split('\n')) {
    const { code, stdout, stderr } = await run('bash', ['-c', line], { cwd: folder, env });
    expect(line.startsWith('tasd diff') ? [0, 3] : [0], `${line}\n${stderr}${stdout}`).toContain(code);
  }
}

beforeEach(async () => {
  folder = mkdtempSync(join(h.cluster.plane.directory, 'reader-'));
  symlinkSync(CLI, join(folder, 'tasd'));
  symlinkSync(join(ROOT, 'docs'), join(folder, 'docs'));
  writeFileSync(join(folder, 'tasd.yaml'), blocks('configuration', 'yaml')[0] ?? '');
  await h.label('worker-0', { pool: 'numa' });
});

test.each([...blocks('bootstrap', 'sh'), ...blocks('gitops', 'sh')])(
  'the example runs: %s',
  async (block) => {
    if (!/deploy|apply/.test(block)) await h.ok('deploy --wait');
    await follow(block);
  },
);

test.each([
  'configuration',
  'history',
  'air-gap',
  'openshift',
  'migration',
  'troubleshooting',
  'scripting',
  'upgrading',
  'removal',
  'verify',
  'permissions',
])('the examples of %s.md run on an installed stack', async (page) => {
  await h.ok(`deploy --wait ${page === 'verify' ? '--updater-sync-period 1s' : ''}`);
  expect(blocks(page, 'sh')).not.toEqual([]);
  for (const block of blocks(page, 'sh')) await follow(block);
  for (const input of blocks(page, 'yaml')) await h.ok('deploy --dry-run -f -', { input });
});

test.each([3, 4] as const)('the handover to Helm %i and back runs, and restarts no pod', async (major) => {
  symlinkSync(findHelm(major), join(folder, 'helm'));
  await h.ok('deploy -f tasd.yaml', { cwd: folder });
  const pods = async () => (await h.api.list(POD)).map(({ metadata }) => metadata.uid);
  const before = await pods();
  for (const block of blocks('handover', 'sh')) await follow(block);
  expect(await pods()).toEqual(before);
});

test('every link in the manual leads to a file and a heading that exist', () => {
  const pages = [
    'README.md',
    'CHANGELOG.md',
    ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`),
  ];
  const anchorsOf = (path: string) =>
    [...readFileSync(path, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, title = '']) =>
      title
        .toLowerCase()
        .replace(/[^-\w ]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = pages
    .filter((page) => page.endsWith('.md'))
    .flatMap((page) =>
      [...readFileSync(join(ROOT, page), 'utf8').matchAll(/\]\((?!http)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(
        ([link, file, anchor]) => {
          const path = file ? join(ROOT, dirname(page), file) : join(ROOT, page);
          return existsSync(path) && (!anchor || anchorsOf(path).includes(anchor)) ? [] : `${page}: ${link}`;
        },
      ),
    );
  expect(broken).toEqual([]);
});

test('the example over ssh takes a default kubeadm node to an aligned one', async () => {
  for (const [name, script] of Object.entries(STAND_INS)) {
    writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`);
    chmodSync(join(folder, name), 0o755);
  }
  const stock = { apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration', maxPods: 64 };
  writeFileSync(join(folder, 'config.yaml'), yaml.dump(stock));
  writeFileSync(join(folder, 'cpu_manager_state'), '');
  const { configs } = h.nodes.kubelets;
  const running = join(folder, 'running.yaml');
  const kubelet = () => ({
    ...UNALIGNED,
    ...(existsSync(running) ? (yaml.load(readFileSync(running, 'utf8')) as KubeletConfig) : {}),
  });
  configs.set('worker-0', kubelet());
  const timer = setInterval(() => configs.set('worker-0', kubelet()), 50);
  onTestFinished(() => clearInterval(timer));
  await h.ok('deploy --wait');
  await h.exits(3, 'validate');

  const [check = '', example = ''] = blocks('kubelets', 'sh');
  await follow(example);
  await follow(check);
  expect(kubelet()).toMatchObject({ ...stock, cpuManagerPolicy: 'static' });
});
