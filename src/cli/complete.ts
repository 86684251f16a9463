import { RIGHTS } from '../stack/rights.js';
import { COMPONENT_WORDS } from '../stack/selection.js';
import { findFlag, normalise } from './arguments.js';
import { commandNamed, COMMANDS } from './catalogue.js';
import { flagsOf } from './spec.js';

/** The completions for the last word of a command line. If there are none, the shell completes file names. */
export function complete(words: readonly string[]): string[] {
  const [current = '', previous = ''] = words.toReversed();
  const { command: name } = normalise(words.slice(0, -1));
  const command = commandNamed(name);
  const flags = command ? flagsOf(command) : flagsOf(...COMMANDS);
  const awaited = findFlag(previous, flags);
  const spellings = [
    ...flags.map(({ name: flag, negated }) => `--${negated ? 'no-' : ''}${flag}`),
    '--help',
    '--help-all',
  ];
  const choices =
    command?.argument === '[component...]'
      ? COMPONENT_WORDS
      : command?.argument === '<command...>'
        ? [...RIGHTS.keys()]
        : command?.choices;
  const positional = command ? choices : COMMANDS.map((candidate) => candidate.name);
  const candidates = awaited?.value ? awaited.choices : current.startsWith('-') ? spellings : positional;
  return [...new Set(candidates)].filter((candidate) => candidate.startsWith(current));
}
