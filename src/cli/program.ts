import { Command, Option } from 'commander';
import { groupBy } from '../base/data.js';
import { VERSION } from '../base/version.js';
import { COMMANDS } from './catalogue.js';
import { type Flag, spelling } from './flags/flag.js';
import { SHARED_FLAGS } from './flags/shared.js';
import { everydayFlags } from './help.js';
import type { GivenFlags } from './parsed.js';
import { type CommandSpec, flagsOf, ownFlags } from './spec.js';

const ABOUT = "Deploys and checks Kubernetes' topology-aware (NUMA) scheduling stack.";
const FIRST_STEPS = ['validate', 'deploy --wait', 'verify', 'deploy --help'];
const EXIT_CODES = '0 done; 1 failed or refused; 2 bad usage; 3 the check says no';

function examples(name: string, lines: readonly string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${name} ${line}`).join('\n')}`;
}

function addFlag(command: Command, flag: Flag, heading: string | undefined, given: GivenFlags): void {
  const { name, value, negated, repeats } = flag;
  command.addOption(new Option(spelling(flag), flag.help).helpGroup(`${heading ?? ''}:`).hideHelp(!heading));
  if (!value) command.addOption(new Option(negated ? `--${name}` : `--no-${name}`).hideHelp());
  command.on(`option:no-${name}`, () => given.set(name, false));
  command.on(`option:${name}`, (text: string) => {
    const earlier = given.get(name);
    given.set(name, !value ? true : repeats ? [...(Array.isArray(earlier) ? earlier : []), text] : text);
  });
}

/**
 * Adds a command's own flags and all shared flags. The short help shows only the everyday flags.
 * With `full`, the help shows all flags that concern the command.
 */
function addFlags(command: Command, spec: CommandSpec, given: GivenFlags, full: boolean): void {
  const headings = new Map<Flag, string>([
    ...ownFlags(spec).map((flag) => [flag, 'Options'] as const),
    ...spec.groups.flatMap((group) => SHARED_FLAGS[group].map((flag) => [flag, group] as const)),
  ]);
  const shown = full
    ? headings
    : new Map(everydayFlags(spec, [...headings.keys()]).map((flag) => [flag, 'Options']));
  const described = (flag: Flag) =>
    flag.name === 'output' && spec.otherFormat
      ? { ...flag, help: `${flag.help}; or ${spec.otherFormat}` }
      : flag;
  for (const flag of new Set([...shown.keys(), ...flagsOf(spec)]))
    addFlag(command, described(flag), shown.get(flag), given);
}

/** Builds the parser. Only the `wanted` commands get their flags, since building all flags would slow every start. */
export function buildProgram(
  name: string,
  wanted: readonly (string | undefined)[],
  given: GivenFlags,
  act: (args: string[]) => void,
  help: { readonly full: boolean; readonly components: () => readonly string[] },
): Command {
  const program = new Command(name)
    .description(ABOUT)
    .usage('<command> [flags]')
    .version(VERSION, '--version', 'print the version')
    .helpOption('-h, --help', 'show help')
    .commandsGroup('Other:')
    .helpCommand('help [command]', 'show the flags of a command')
    .enablePositionalOptions()
    .exitOverride()
    .configureHelp({
      minWidthToWrap: 24,
      subcommandTerm: (command) => command.name(),
      // By default, the help command would put its group first.
      groupItems: (_unsorted, visible, groupOf) => groupBy(visible, groupOf),
    })
    .addHelpText('after', `${examples(name, FIRST_STEPS)}\n\nExit codes: ${EXIT_CODES}.`);
  for (const spec of COMMANDS) {
    const sentence = `${spec.summary.charAt(0).toUpperCase()}${spec.summary.slice(1)}.`;
    const command = program
      .command(spec.name)
      .helpGroup(`${spec.helpGroup}:`)
      .summary(spec.summary)
      .description([sentence, spec.details].filter(Boolean).join(' '));
    if (!wanted.includes(spec.name)) continue;
    for (const argument of spec.argument?.split(' ') ?? []) command.argument(argument);
    command.usage(`${spec.argument ?? ''} [flags]`.trim());
    if (spec.argument === '[component...]')
      command.addHelpText('after', () => `\nComponents: ${help.components().join(', ')} and all.`);
    command.addHelpText('after', examples(name, spec.examples));
    addFlags(command, spec, given, help.full);
    if (!help.full && spec.groups.length > 0)
      command.addHelpText('after', `\nAll flags: ${name} ${spec.name} --help-all`);
    command.action(() => {
      act(command.args);
    });
  }
  return program;
}
