import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import yaml from 'js-yaml';
import { expect, test } from 'vitest';
import type { ConfigMap, Workload } from '../../src/kube/types.js';
import { ROOT, run, type RunOptions } from '../cluster/run.js';
import { EXPIRY, Harness } from '../e2e/harness.js';

const h = new Harness();

async function succeed(program: string, args: string[], options?: RunOptions): Promise<string> {
  const { code, stdout, stderr } = await run(program, args, options);
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

test("the executable runs the bootstrap Job's command where there is no Node", async () => {
  const job = readFileSync(join(ROOT, 'docs/examples/bootstrap/job.yaml'), 'utf8');
  const [, , settings, { spec }] = yaml.loadAll(job) as [unknown, unknown, ConfigMap, Workload];
  const config = h.file(settings.data?.['tasd.yaml']);
  const args =
    spec.template.spec.containers[0]?.args?.map((arg) => arg.replace('/config/tasd.yaml', config)) ?? [];
  const account = await h.asAccount('kube-system/tasd-bootstrap', job);
  const executable = join(ROOT, 'release/tasd');
  expect(await run(executable, args, { env: { ...account.env, PATH: '/nonexistent' } })).toMatchObject({
    code: 0,
  });
  expect(await h.topologies()).toHaveLength(3);

  // The spinner is an asset of its own.
  h.nodes.fate = () => 'hold';
  const { stdout } = await run(
    'script',
    ['-qec', `stty cols 80; ${executable} ${args.join(' ')} --updater-verbose 2 -T ${EXPIRY}`, '/dev/null'],
    { env: { ...account.env, TERM: 'xterm' } },
  );
  expect(stdout).toMatch(/[⠋⠙⠹][^]*Timed out/);
});

test('it installs globally from a git URL', async () => {
  const { directory } = h.cluster.plane;
  const [source, prefix] = [join(directory, 'source'), join(directory, 'global')];
  for (const entry of [
    'package.json',
    'package-lock.json',
    '.gitignore',
    'tsconfig.json',
    'LICENSE',
    'bin',
    'src',
    'manifests',
    'scripts',
  ])
    cpSync(join(ROOT, entry), join(source, entry), { recursive: true });
  await succeed(
    'sh',
    [
      '-c',
      'git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test',
    ],
    { cwd: source },
  );
  // Offline, its dependencies come from the cache that "npm ci" filled for this checkout.
  const [cache, registry] = ['cache', 'registry'].map((key) =>
    execFileSync('npm', ['config', 'get', key], { encoding: 'utf8' }).trim(),
  );
  const env = {
    HOME: directory,
    npm_config_offline: 'true',
    npm_config_cache: cache,
    npm_config_registry: registry,
    npm_config_prefix: prefix,
  };
  await succeed('npm', ['install', '--global', `git+file://${source}`], { cwd: directory, env });
  expect(await succeed(join(prefix, 'bin/tasd'), ['render', 'api'])).toContain(
    'kind: CustomResourceDefinition',
  );
});
