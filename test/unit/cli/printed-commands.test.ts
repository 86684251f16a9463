import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { command, withCluster } from '../../../src/base/command.js';
import { COMMANDS } from '../../../src/cli/catalogue.js';

test.each(['/mnt/fast disk', "it's", '$HOME `id` "a" \\', '*', '', 'a;b\nc', '~', 'é'])(
  'a shell reads the value %j back as one word',
  (value) => {
    const line = command`printf '<%s>' ${value} pod/${value} ${[value, 'b']} ${3}`;
    expect(execFileSync('/bin/sh', ['-c', line], { encoding: 'utf8' })).toBe(
      `<${value}><pod/${value}><${value}><b><3>`,
    );
  },
);

const CLUSTER = { kubeconfig: '/my files/config', context: 'prod', as: 'ann', asGroups: ['a', 'b'] };
const FLAGS = "--kubeconfig '/my files/config' --context prod --as ann --as-group a --as-group b";

test.each([
  [`tasd rollback 3 ${FLAGS}`, () => command`tasd rollback ${3}`],
  [`kubectl uncordon a ${FLAGS}`, () => command`kubectl uncordon ${'a'}`],
  [`tasd render --reuse-config ${FLAGS}`, () => command`tasd render --reuse-config`],
  [`tasd config get ${FLAGS}`, () => command`tasd config get`],
  ['tasd config print', () => command`tasd config print`],
  ['tasd render api', () => command`tasd render api`],
  ['rm -f a', () => command`rm -f ${'a'}`],
  ["--toleration '*'", () => command`--toleration ${'*'}`],
])('a run with cluster flags prints %s', (printed, print) => {
  expect(withCluster(CLUSTER, print)).toBe(printed);
});

test('runs at the same time, or within each other, keep their own flags', async () => {
  const print = (context?: string) =>
    withCluster({ context }, () => Promise.resolve().then(() => command`tasd status`));
  expect(await withCluster(CLUSTER, () => Promise.all([print('a'), print(), print('b')]))).toEqual([
    'tasd status --context a',
    'tasd status',
    'tasd status --context b',
  ]);
});

/** Help texts and descriptions, which belong to no run. */
const HELP = /^(cli\/(flags\/.*|help)|check\/(status\/metrics|probe\/pod))\.ts$/;
/** These files have yet to use `command`. */
const UNCONVERTED = [
  'cli/commands/rollback.ts',
  'stack/snapshot/file.ts',
  'stack/snapshot/snapshot.ts',
  'install/revisions/format.ts',
  'install/revisions/masking.ts',
  'install/guards/remove.ts',
  'stack/updaters/rollout-rules.ts',
];

const OFFLINE = ['render', 'images', 'rbac', 'config', 'completion', 'version'];
const online = [...COMMANDS.map(({ name }) => name).filter((name) => !OFFLINE.includes(name)), 'config get'];
const KUBECTL =
  'annotate|apply|cordon|create|delete|describe|drain|edit|get|label|logs|patch|rollout|scale|uncordon';
const PRINTED = new RegExp(
  `\\b(tasd (${online.join('|')})\\b|kubectl (${KUBECTL})\\b|(rm -\\w+|ssh|systemctl) )`,
);

/** The lines that spell a command without `command`, or build one before any run has begun. */
function strayCommands(text: string): number[] {
  const source = ts.createSourceFile('file.ts', text, ts.ScriptTarget.Latest, true);
  const lines: number[] = [];
  const visit = (node: ts.Node): void => {
    const tagged = ts.isTaggedTemplateExpression(node) && node.tag.getText() === 'command';
    const stray = tagged
      ? !ts.findAncestor(node, ts.isFunctionLike)
      : (ts.isStringLiteral(node) || ts.isTemplateLiteralToken(node)) && PRINTED.test(node.text);
    if (stray) lines.push(source.getLineAndCharacterOfPosition(node.getStart()).line + 1);
    if (!tagged) ts.forEachChild(node, visit);
  };
  visit(source);
  return lines;
}

test.each([
  [`const hint = () => 'Run "tasd status".';`, [1]],
  ['const hint = (name) => `On ${name}, run kubectl uncordon ${name}.`;', [1]],
  ['const HINT = command`tasd status`;', [1]],
  ['const hint = () => `Run "${command`tasd status`}".`;', []],
  [`const HINT = 'See "tasd render".';`, []],
])('the scan of %s finds the lines %j', (text, lines) => {
  expect(strayCommands(text)).toEqual(lines);
});

test('every command that the source prints is built by `command`, during a run', () => {
  const strays = readdirSync('src', { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts') && !HELP.test(file) && !UNCONVERTED.includes(file))
    .flatMap((file) => strayCommands(readFileSync(`src/${file}`, 'utf8')).map((line) => `${file}:${line}`));
  expect(strays).toEqual([]);
});
