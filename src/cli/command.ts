import type { OptionsSchema } from '../stack/command/check-options.js';
import type { Call } from './call.js';
import type { CommandSpec } from './spec.js';

/**
 * A command of the CLI. Each is one file in cli/commands, made with `defineCommand`.
 * The parser and the help load all of those files, so each file imports its heavy code only in `load`.
 */
export interface Command<Code = unknown> extends CommandSpec {
  /** Imports the command's function and its views. */
  load(): Promise<Code>;
  /** Turns the flags into options, calls the function, prints its report, and gives the exit code. */
  run(call: Call, code: Code): number | Promise<number>;
  /** A command that also runs on a fleet names the schema of its options here. */
  fleet?(code: Code): OptionsSchema;
  /**
   * Makes the command start faster: the npm package has a smaller bundle for it, and the executable loads its code at
   * build time. The code must not need any module that a V8 startup snapshot cannot hold.
   */
  readonly preloaded?: boolean;
}

export function defineCommand<Code>(command: Command<Code>): Command {
  return command;
}
