import { COMMANDS } from './catalogue.js';
import type { Flag } from './flags/flag.js';
import { flagsOf } from './spec.js';

export interface Arguments {
  /** The first word that is no flag and no flag's value. */
  readonly command?: string;
  /** The other words, as commander takes them. */
  readonly rest: readonly string[];
  /** Whether JSON output is asked for. It is found here so that a usage error can be printed as JSON too. */
  readonly json: boolean;
}

export function findFlag(word: string, flags: readonly Flag[]): Flag | undefined {
  return flags.find(
    ({ name, short, alias }) =>
      word === `--${name}` || (alias && word === `--${alias}`) || (short && word === `-${short}`),
  );
}

/**
 * Rewrites the forms that Go's flag parser accepts and commander does not: flags before the command,
 * --flag=false and -T=90s.
 */
export function normalise(argv: readonly string[]): Arguments {
  const flags = flagsOf(...COMMANDS);
  const words = [...argv];
  const rest: string[] = [];
  let command: string | undefined;
  let json = false;
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, spelled = word, attached] =
      /^(--[^=]+|-\w)=(.*)$/s.exec(word) ?? /^(-[oTEPRvfln])(.+)$/s.exec(word) ?? [];
    const flag = findFlag(spelled, flags);
    if (word === '--') {
      rest.push(word, ...words.splice(0));
    } else if (flag?.value) {
      const value = attached ?? words.shift();
      rest.push(value === undefined ? `--${flag.name}` : `--${flag.name}=${value}`);
      if (flag.name === 'output') json = value?.toLowerCase() === 'json';
    } else if (flag) {
      // kubectl's values "server" and "client" both mean true here, since tasd's dry run always asks the server.
      const value =
        flag.name === 'dry-run'
          ? attached?.replace(/^(server|client)$/, 'true').replace(/^none$/, 'false')
          : attached;
      const on = /^(1|t|true)$/i.test(value ?? 'true');
      rest.push(on ? `--${flag.name}` : /^(0|f|false)$/i.test(value ?? '') ? `--no-${flag.name}` : word);
      if (flag.name === 'json') json = on;
    } else if (command === undefined && !word.startsWith('-')) {
      command = word;
    } else {
      rest.push(word);
      json ||= /^-[a-zA-Z]*J[a-zA-Z]*$/.test(word);
    }
  }
  return { command, rest, json };
}
