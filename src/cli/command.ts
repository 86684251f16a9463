import type { OptionsSchema } from '../stack/command/check-options.js';
import type { Call } from './call.js';
import type { CommandSpec } from './spec.js';

/** One command. The parser and the help load every command's file, so that file imports all heavy code in `load`. */
export interface Command<Code = unknown> extends CommandSpec {
  /** Imports the command's function and its views. */
  load(): Promise<Code>;
  /** Turns the flags into options, calls the function, prints its report, and gives the exit code. */
  run(call: Call, code: Code): number | Promise<number>;
  /** A command that also runs on a fleet names the schema of its options here. */
  fleet?(code: Code): OptionsSchema;
  /**
   * The command starts faster: the package has a smaller bundle for it, and the executable loads its code at build time.
   * That code must need no module that a startup snapshot cannot hold.
   */
  readonly preloaded?: boolean;
}

export function defineCommand<Code>(command: Command<Code>): Command {
  return command;
}
