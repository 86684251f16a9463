import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { ROOT, run } from '../../cluster/run.js';
import { expectedProgram } from '../../releases/exceptions.js';
import { Release } from '../../releases/release.js';
import { Harness } from '../harness.js';

const h = new Harness();
let project = '';

let env: Record<string, string> = {};

const SCRIPT = `import { deploy, explain, plan, remove, render, status, UsageError, validate, type RunEvent } from 'tasd';
const events: RunEvent['type'][] = [];
const options = { components: ['nfd'], config: { wait: { enabled: true }, updater: { syncPeriod: '1s' } } } as const;
const pod = { kind: 'Pod', spec: { containers: [{ name: 'app', resources: { limits: { cpu: 9, memory: '1Gi' } } }] } };
// @ts-expect-error The settings are typed.
const refused = await render({ config: { scheduler: { replicas: 'many' } } }).catch((error: unknown) => error instanceof UsageError);
const results = {
  refused,
  rendered: (await render(options)).at(-1)?.kind,
  valid: (await validate(options)).ok,
  planned: (await plan(options)).objects.at(-1)?.action,
  aborted: (await deploy({ ...options, signal: AbortSignal.abort() })).errors[0]?.reason,
  deployed: (await deploy({ ...options, onEvent: (event) => events.push(event.type) })).ok,
  healthy: (await status()).ok,
  reason: (await explain({ pod })).nodes[0]?.reason,
  removed: (await remove({ components: ['nfd'] })).ok,
  events: ['context', 'object'].every((type) => events.some((seen) => seen === type)),
};
console.log(JSON.stringify(results));
`;

async function succeed(program: string, args: string[], cwd: string): Promise<string> {
  const { code, stdout, stderr } = await run(program, args, { cwd, env });
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

function compile(...args: string[]): Promise<string> {
  const options = ['--strict', '--module', 'nodenext', '--target', 'es2022'];
  return succeed(join(ROOT, 'node_modules/.bin/tsc'), [...options, ...args], project);
}

// Packing builds, so it happens in a copy: the other test files are running this checkout's build.
beforeAll(async () => {
  const { directory, kubeconfig } = h.cluster.plane;
  const source = join(directory, 'source');
  project = join(directory, 'project');
  env = {
    HOME: directory,
    KUBECONFIG: kubeconfig,
    PATH: `${project}/node_modules/.bin:${process.env.PATH ?? ''}`,
    npm_config_offline: 'true',
    npm_config_update_notifier: 'false',
  };
  for (const entry of ['package.json', 'tsconfig.json', 'LICENSE', 'bin', 'src', 'manifests', 'scripts'])
    cpSync(join(ROOT, entry), join(source, entry), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
  const tarball = (await succeed('npm', ['pack', '--silent'], source)).trim().split('\n').at(-1) ?? '';
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  await succeed('npm', ['install', '--no-audit', join(source, tarball)], project);
});

test('the packed CLI deploys, also as a kubectl plugin, and keeps the licences of what it bundles', async () => {
  await succeed('tasd', ['deploy', 'rte', '--wait'], project);
  expect(await h.topologies()).toHaveLength(3);
  expect(
    await succeed(join(h.cluster.plane.bin, 'kubectl'), ['tasd', 'status', '--help'], project),
  ).toContain('Usage: kubectl tasd status');
  const notices = readFileSync(join(project, 'node_modules/tasd/dist/THIRD-PARTY-NOTICES.txt'), 'utf8');
  for (const name of ['commander', 'socks', 'js-yaml', 'chalk', 'ora', 'zod'])
    expect(notices).toMatch(new RegExp(`^${name} \\d`, 'm'));
});

test('the packed library compiles against its own types alone, and runs', async () => {
  writeFileSync(join(project, 'bootstrap.ts'), SCRIPT);
  await compile('bootstrap.ts');
  expect(JSON.parse(await succeed(process.execPath, ['bootstrap.js'], project))).toEqual({
    refused: true,
    rendered: 'DaemonSet',
    valid: true,
    planned: 'created',
    aborted: 'Interrupted',
    deployed: true,
    healthy: true,
    reason: 'cannot align container',
    removed: true,
    events: true,
  });
});

test.each(Release.all())('the packed library has the exports of release $commit', async (release) => {
  const script = "console.log(JSON.stringify(Object.keys(await import('tasd'))))";
  expect(JSON.parse(await succeed(process.execPath, ['--input-type=module', '-e', script], project))).toEqual(
    expect.arrayContaining(release.read('exports')),
  );
});

test.each(Release.with('inputs/library.ts.txt'))(
  'the packed library has the types that the manual of release $commit promised',
  async (release) => {
    const recorded = release.text('inputs/library.ts.txt');
    writeFileSync(join(project, 'promised.ts'), expectedProgram(release.commit, recorded));
    await compile('--skipLibCheck', '--noEmit', 'promised.ts');
  },
);
