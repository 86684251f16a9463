import { Command, Option } from 'commander';
import { VERSION } from '../base/version.js';
import { COMMANDS, type CommandSpec } from './catalogue.js';
import { type Flag, type FlagGroup, SHARED_FLAGS, spelling } from './flags.js';
import { loadCommands } from './launch.js';

/** The flags that were given, by name. */
export type Given = Map<string, string | string[] | boolean>;

const ABOUT = "Deploys and checks Kubernetes' topology-aware (NUMA) scheduling stack.";
const FIRST_STEPS = ['validate', 'deploy --wait', 'status', 'deploy --help'];
const EXIT_CODES = '0 done; 1 failed or refused; 2 bad usage; 3 the check says no';

function examples(name: string, lines: readonly string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${name} ${line}`).join('\n')}`;
}

function componentsHelp(): string {
  return `\nComponents: ${loadCommands().COMPONENT_NAMES.join(', ')} and all.`;
}

function addFlag(command: Command, flag: Flag, heading: string, shown: boolean, given: Given): void {
  const { name, value, negated, repeats } = flag;
  command.addOption(new Option(spelling(flag), flag.help).helpGroup(`${heading}:`).hideHelp(!shown));
  if (!value) command.addOption(new Option(negated ? `--${name}` : `--no-${name}`).hideHelp());
  command.on(`option:no-${name}`, () => given.set(name, false));
  command.on(`option:${name}`, (text: string) => {
    const earlier = given.get(name);
    given.set(name, !value ? true : repeats ? [...(Array.isArray(earlier) ? earlier : []), text] : text);
  });
}

/** The parser. Only the command that is `wanted` gets its flags, since building them all would slow every start. */
export function buildProgram(
  name: string,
  wanted: readonly (string | undefined)[],
  given: Given,
  act: (spec: CommandSpec, args: string[]) => void,
): Command {
  const program = new Command(name)
    .description(ABOUT)
    .usage('<command> [flags]')
    .version(VERSION, '--version', 'print the version')
    .helpOption('-h, --help', 'show help')
    .helpCommand('help [command]', 'show the flags of a command')
    .enablePositionalOptions()
    .exitOverride()
    .configureHelp({ minWidthToWrap: 24, subcommandTerm: (command) => command.name() })
    .addHelpText('after', `${examples(name, FIRST_STEPS)}\n\nExit codes: ${EXIT_CODES}.`);
  for (const spec of COMMANDS) {
    const sentence = `${spec.summary.charAt(0).toUpperCase()}${spec.summary.slice(1)}.`;
    const command = program
      .command(spec.name)
      .summary(spec.summary)
      .description([sentence, spec.details].filter(Boolean).join(' '));
    if (!wanted.includes(spec.name)) continue;
    for (const argument of spec.argument?.split(' ') ?? []) command.argument(argument);
    command.usage(`${spec.argument ?? ''} [flags]`.trim());
    if (spec.argument === '[component...]') command.addHelpText('after', componentsHelp);
    command.addHelpText('after', examples(name, spec.examples));
    for (const flag of spec.flags ?? []) addFlag(command, flag, 'Options', true, given);
    for (const group of new Set([...spec.groups, ...(Object.keys(SHARED_FLAGS) as FlagGroup[])])) {
      for (const flag of SHARED_FLAGS[group])
        addFlag(command, flag, group, spec.groups.includes(group), given);
    }
    command.action(() => {
      act(spec, command.args);
    });
  }
  return program;
}
