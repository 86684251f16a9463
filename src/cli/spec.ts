import { FLEET_FLAGS } from './flags/common.js';
import type { Flag } from './flags/flag.js';
import { type FlagGroup, SHARED_FLAGS } from './flags/shared.js';

/** The headings of the help. */
export type HelpGroup =
  'Install and change' | 'Prepare the nodes' | 'Check and explain' | 'Hand over to other tools' | 'Other';

/** What the parser and the help know of a command. */
export interface CommandSpec {
  readonly name: string;
  /** The names that kubectl or Helm have for this command. A user who types such a name gets a hint. */
  readonly knownAs?: readonly string[];
  /**
   * The arguments in commander's notation. Shell completion knows the values for `[component...]` and `<command...>`.
   */
  readonly argument?: string;
  /** The values that the first argument may have, which shell completion offers. */
  readonly choices?: readonly string[];
  /** Without an argument, the last -f is the argument, as kubectl's users expect. */
  readonly takesFile?: boolean;

  readonly helpGroup: HelpGroup;
  readonly summary: string;
  readonly details?: string;
  readonly examples: readonly string[];

  /** The command's own flags. The flags for a fleet are added if `fleet` is set. */
  readonly flags?: readonly Flag[];
  /** The groups of shared flags that the command's help shows. */
  readonly groups: readonly FlagGroup[];
  /** Whether the command's short help shows -f and --set. */
  readonly takesConfig?: boolean;
  /**
   * The settings, or whole sections of the config, that the command uses. A flag for any other setting gets a warning.
   * An entry that names a flag, such as --node-selector, allows that flag but no --set of the flag's settings.
   */
  readonly uses: readonly string[] | ((args: readonly string[]) => readonly string[]);
  /**
   * The command can write to a cluster. It then refuses a flag that seems to narrow the run and that it would ignore.
   */
  readonly writes?: boolean;

  /** The command's default output format, if that is not text. */
  readonly format?: 'yaml';
  /** An output format that the command offers besides its default, JSON and YAML. */
  readonly otherFormat?: string;
  /** It is set if the command also runs on a fleet. */
  readonly fleet?: unknown;
  /** The outcome that a fleet's table shows for a cluster on which the command exits 3. */
  readonly negativeOutcome?: 'differs' | 'unfit' | 'broken' | 'unaligned';
  /** The keys of the command's JSON report, with their values for a run that fails before it has a result. */
  readonly emptyReport?: object;
}

export function ownFlags({ flags = [], fleet }: CommandSpec): Flag[] {
  return [...flags, ...(fleet ? FLEET_FLAGS : [])];
}

/** Every flag that any of the commands accepts. */
export function flagsOf(...commands: readonly CommandSpec[]): Flag[] {
  return [...commands.flatMap(ownFlags), ...Object.values(SHARED_FLAGS).flat()];
}

export function settingsUsedBy({ uses }: CommandSpec, args: readonly string[]): readonly string[] {
  return typeof uses === 'function' ? uses(args) : uses;
}
