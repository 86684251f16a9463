import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { reference } from '../../../scripts/reference.js';
import { COMMANDS } from '../../../src/cli/catalogue.js';
import { freePort } from '../../cluster/processes.js';
import { CLI, run, tasd } from '../../cluster/run.js';
import { scratch } from '../files.js';

const { folder, file } = scratch();
const env = { PATH: `${folder}/bin:${process.env.PATH ?? ''}`, HOME: folder, TERM: 'xterm' };

beforeAll(() => {
  mkdirSync(`${folder}/bin`);
  symlinkSync(CLI, `${folder}/bin/tasd`);
  // Without a startup file zsh would offer to write one.
  file('', '.zshrc');
});

test('every help has examples and fits 80 columns', async () => {
  for (const { code, stdout } of await Promise.all(
    ['--help', 'help deploy', ...COMMANDS.map(({ name }) => `${name} -h`)].map((args) => tasd(args)),
  )) {
    expect([
      code,
      stdout.includes('Examples:\n  tasd '),
      stdout.split('\n').filter((line) => line.length > 80),
    ]).toEqual([0, true, []]);
  }
});

test('the help has every command, and that of deploy fits a screen and leads to the rest', async () => {
  const listed = (await tasd('--help')).stdout.match(/(?<=^ {2})[a-z]+(?= {2})/gm);
  expect(listed).toEqual([...COMMANDS.map(({ name }) => name), 'help']);
  const [brief, full] = [(await tasd('deploy --help')).stdout, (await tasd('deploy --help-all')).stdout];
  expect(brief.split('\n').length).toBeLessThan(36);
  expect(brief).toMatch(/Options:\n {2}-f, [^]*deploy --help-all/);
  expect(full).toContain('--sched-verbose');
});

test("the parser's bundle holds no command's body and no rule for rights, which keeps the help fast", () => {
  const [parser, commands] = ['cli.js', 'commands.cjs'].map((name) => readFileSync(`dist/${name}`, 'utf8'));
  for (const text of ['a deploy would change', 'ClusterRoleBinding'])
    expect([parser?.includes(text), commands?.includes(text)], text).toEqual([false, true]);
});

test('a terminal with no width gets plain lines', async () => {
  const command = `stty cols 0; timeout -s KILL 20 tasd deploy -T 1s --kubeconfig ${file({ 'current-context': 'a', contexts: [{ name: 'a', context: { cluster: 'a' } }], clusters: [{ name: 'a', cluster: { server: `https://127.0.0.1:${await freePort()}` } }] })}`;
  const { code, stdout } = await run('script', ['-qec', command, '/dev/null'], { env });
  expect([code, stdout.includes('\u001b')]).toEqual([1, false]);
});

test('explain takes its pod with -f too', async () => {
  await expect(
    tasd('explain -f test/data/inputs/pods-three.yaml --from test/data/inputs/zones.yaml'),
  ).resolves.toMatchObject({ code: 3 });
});

test('the reference in the manual is the one that the code generates', () => {
  for (const [path, text] of reference())
    expect(readFileSync(path, 'utf8'), `${path} is stale: run "npm run docs"`).toBe(text);
});

test.each([
  ['deplyo', 'Did you mean deploy?'],
  ['deploy --wiat', 'Did you mean --wait?'],
  ['deploy shceduler', 'Did you mean "scheduler"?'],
  ['deploy --wait=maybe', '--wait=maybe'],
  ['deploy -T 90', '--wait-timeout: wait.timeout cannot be "90"'],
  ['deploy --node-selector pool', 'KEY=VALUE'],
  ['deploy -P windows:95', 'kubernetes:v1.34'],
  ['deploy --extra missing.yaml', 'there is no such file'],
  ['deploy', 'No kubeconfig was found'],
  ['render -o text', 'no output format'],
  ['status extra', 'Too many arguments'],
  ['explain', "argument 'pod'"],
  ['maintain', 'No node is named'],
  ['install', '"tasd deploy"'],
  ['delete rte', '"tasd remove"'],
  ['template', '"tasd render"'],
  ['deploy -n mine', '--set rte.namespace=NAME'],
  ['rbac deplyo', 'Did you mean "deploy"?'],
  ['status --serve http://x', 'Write it like :9090'],
  ['status --wait --from snapshot.json', 'nothing to wait for'],
  ['status --set wait.enabled=true --serve :0', 'Leave out --wait'],
  ['completion zhs', 'Did you mean "zsh"?'],
])('"%s" exits 2 with a sentence and a next step', async (args, text) => {
  const { code, stdout, stderr } = await tasd(args);
  expect([code, stdout]).toEqual([2, '']);
  expect(stderr).toMatch(/^error: .+\n {2}fix: .+\n$/);
  expect(stderr).toContain(text);
});

test.each([
  [['remove', '--pool', ''], '--pool cannot be "".'],
  [['remove', '--pool=,'], '--pool cannot be ",".'],
  [['remove', '--pool', 'gpu,'], '--pool cannot contain "".'],
  [['remove', '--pool', 'gpu,', '--contexts', 'east'], '--pool cannot contain "".'],
  [['remove', ''], 'The argument of remove cannot be "".'],
  [['remove', '--node-selector', ''], '--node-selector cannot be "".'],
  [['remove', '--context', ''], '--context cannot be "".'],
  [['remove', '--kubeconfig', ''], '--kubeconfig cannot be "".'],
  [['remove', '--as', ' '], '--as cannot be " ".'],
  [['remove', '--set', 'cluster.context='], 'cluster.context cannot be "".'],
  [['remove', '-f', ''], '--config cannot be "".'],
  [['remove', '--contexts', 'east,'], '--contexts cannot contain "".'],
  [['remove', '--fleet', ''], '--fleet cannot be "".'],
  [['remove', '--fleet', 'fleet.yaml', '--cluster', 'east,'], '--cluster cannot contain "".'],
  [['remove', '--fleet', 'fleet.yaml', '--wave', ''], '--wave cannot be "".'],
  [['deploy', '--canary', ''], '--canary cannot be "".'],
  [['deploy', '--extra', ''], '--extra cannot be "".'],
  [['rollback', '0'], 'The argument of rollback cannot be 0.'],
  [['maintain', 'worker-0', ' '], 'The argument of maintain cannot be " ".'],
  [['maintain', '-l', 'pool=a,', '-l', 'zone=b'], '--selector cannot be "pool=a,,zone=b".'],
  [['audit', '-n', ''], '--namespace cannot be "".'],
  [['audit', '--fail-on', 'never'], '--fail-on cannot be "never".'],
  [['status', '--from', ''], '--from cannot be "".'],
  [['render', '--output-dir', ''], '--output-dir cannot be "".'],
  [['rollback', '--node-selector', 'pool=a'], '--node-selector does not confine rollback'],
  [['rollback', '--set', 'components=nfd'], '--set components does not confine rollback'],
  [['maintain', '-l', 'zone=b', '--node-selector', 'pool=a'], '--node-selector does not confine maintain'],
  [['verify', '--node-selector', 'pool=a'], '--node-selector does not confine verify'],
  [['remove', '--set', 'rte.nodeSelector.pool=a'], '--set rte.nodeSelector.pool does not confine remove'],
  [['remove', '--set', 'rte={namespace: mine}'], '--set rte does not confine remove'],
  [['remove', '--set', 'deploy.canary=1'], '--set deploy.canary does not confine remove'],
  [['remove', '--contexts', 'east,west', '--set', 'cluster.context=east'], 'is for a single cluster'],
])('%j is bad usage, which is found before a kubeconfig is read', async (args, text) => {
  const { code, stderr } = await tasd(args, { cwd: folder });
  expect(stderr).toMatch(/^error: .+\n {2}fix: .+\n$/);
  expect(stderr).toContain(text);
  expect(code).toBe(2);
});

test.each([
  [['deploy', '--rte-config-file', '', '--sched-cache-params-config-file=']],
  [['deploy', '--set', 'rte.nodeSelector={}', '--set', 'rte.priorityClassName=']],
  [['deploy', '--set', 'cluster.context=null', '--dry-run=false']],
  [['remove', '--updater-type', 'NFD', '--sched-profile-name', 'mine', '--replicas', '2']],
  [['remove', '--node-selector', 'pool=']],
  [['status', '--node-selector', 'pool=a']],
])('%j passes the checks, and goes on to look for a kubeconfig', async (args) => {
  expect((await tasd(args)).stderr).toContain('No kubeconfig was found');
});

test.each(['-o json deploy --nonsense', 'remove -ojson', 'validate -J'])(
  '"%s" fails with exactly one JSON document',
  async (args) => {
    const keys = args.startsWith('validate') ? { success: false } : { objects: [] };
    expect(JSON.parse((await tasd(args)).stdout)).toMatchObject({
      ok: false,
      ...keys,
      errors: [{ reason: 'InvalidInput' }],
    });
  },
);

test("prints the predecessor's formats, and never invents a digest", async () => {
  const stdout = async (args: string) => (await tasd(args)).stdout;
  const [scheduler, nfd] = [
    'registry.k8s.io/scheduler-plugins/kube-scheduler:v0.35.7',
    'registry.k8s.io/nfd/node-feature-discovery:v0.19.0',
  ];
  expect(await stdout('--updater-type NFD images')).toBe(
    `TAS_SCHEDULER_PLUGIN_IMAGE=${scheduler}\nTAS_RESOURCE_EXPORTER_IMAGE=${nfd}\n`,
  );
  expect(JSON.parse(await stdout('images --updater-type=nfd -J'))).toEqual({
    topology_updater: nfd,
    scheduler_plugin: scheduler,
    scheduler_controller: '',
  });
  expect(JSON.parse(await stdout('images --updater-type=nfd -rJ'))).toEqual([scheduler, nfd]);
  expect(await tasd('images -r -S -P kubernetes:v1.33')).toMatchObject({
    stdout: expect.stringMatching(/kube-scheduler@sha256:eb247407\w+\n.*:v0.24.0\n$/) as unknown,
    stderr: expect.stringContaining('No digest is known for quay.io/') as unknown,
  });
  expect(await stdout('detect -P OPENSHIFT:4.18')).toBe('OpenShift:v4.18\n');
  expect(await stdout('version --full')).toBe(
    `${(await stdout('version')).trim()} ${await stdout('version --hash')}`,
  );
});

test('ends quietly on a closed pipe, writes everything into a slow one, and fails on a full disk', async () => {
  const extra = file({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'big' },
    data: { text: 'x'.repeat(900_000) },
  });
  const shell = (rest: string) =>
    run('bash', ['-o', 'pipefail', '-c', `tasd render rte -P kubernetes:v1.34 --extra ${extra} ${rest}`], {
      env,
    });
  expect(await shell('| head -1')).toMatchObject({ code: 0, stdout: '---\n', stderr: '' });
  expect((await shell('| (sleep 1; cat)')).stdout).toBe((await shell('')).stdout);
  expect(await shell('> /dev/full')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^error: [^]{0,200}$/) as unknown,
  });
});

describe('completion', () => {
  const lines: [string, string][] = [
    ['tasd dep', 'deploy'],
    ['tasd deploy --wait nf', 'nfd'],
    ['tasd remove --keep', '--keep-topology'],
    ['tasd render --updater-type N', 'NFD'],
  ];
  const SHELLS: Record<string, (line: string) => string> = {
    bash: (line) =>
      `source <(tasd completion bash); COMP_WORDS=(${line}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); $(complete -p tasd | grep -o '_tasd'); echo "\${COMPREPLY[@]}"`,
    fish: (line) => `tasd completion fish | source; complete -C '${line}'`,
    // zsh completes only in its line editor, so this types into one.
    zsh: (
      line,
    ) => `zmodload zsh/zpty; zpty z zsh -di; zpty -w z 'autoload compinit; compinit -uD; source <(tasd completion zsh); echo rea""dy'; zpty -r z out '*ready*'
      zpty -n -w z $'${line}\\t\\C-aecho got"": \\n'; zpty -r z out '*got: *\n*'; print -r -- "\${out##*got: }"`,
  };

  test.each(Object.keys(SHELLS))('works in %s', async (shell) => {
    for (const [line, word] of lines) {
      const { stdout, stderr } = await run(shell, ['-c', SHELLS[shell]?.(line) ?? ''], { env });
      expect(stdout.split(/\s+/), stderr).toContain(word);
    }
  });
});
