import { FLEET_FLAGS } from './flags/common.js';
import type { Flag } from './flags/flag.js';
import { type FlagGroup, SHARED_FLAGS } from './flags/shared.js';

/** The headings of the help. */
export type HelpGroup =
  'Install and change' | 'Prepare the nodes' | 'Check and explain' | 'Hand over to other tools' | 'Other';

/** What the parser and the help know of a command. */
export interface CommandSpec {
  readonly name: string;
  /** What kubectl or Helm call it. Such a word gets a hint. */
  readonly knownAs?: readonly string[];
  /** In commander's notation. Completion knows `[component...]` and `<command...>`. */
  readonly argument?: string;
  /** What completion offers for any other argument. */
  readonly choices?: readonly string[];
  /** Without an argument, the last -f is the argument, as kubectl's users expect. */
  readonly takesFile?: boolean;

  readonly helpGroup: HelpGroup;
  readonly summary: string;
  readonly details?: string;
  readonly examples: readonly string[];

  /** Its own flags. Those for a fleet come with `fleet`. */
  readonly flags?: readonly Flag[];
  /** The shared flags that its help shows. */
  readonly groups: readonly FlagGroup[];
  /** Whether its short help shows -f and --set. */
  readonly takesConfig?: boolean;
  /**
   * The settings, or whole sections, that make a difference to it. A flag for any other gets a warning.
   * An entry such as --node-selector admits that flag, but no --set of its settings.
   */
  readonly uses: readonly string[] | ((args: readonly string[]) => readonly string[]);
  /** It can write to a cluster. So it refuses a flag that looks as if it confined the run, but that it does not use. */
  readonly writes?: boolean;

  /** The name of its format that is not JSON. */
  readonly format?: 'yaml';
  /** One more format. */
  readonly otherFormat?: string;
  /** It is set if the command also runs on a fleet. */
  readonly fleet?: unknown;
  /** What a fleet's table calls a cluster on which it exits 3. */
  readonly saysNo?: 'differs' | 'unfit' | 'broken' | 'unaligned';
  /** Its JSON keys, as they are when it fails before it has a result. */
  readonly blank?: object;
}

export function ownFlags({ flags = [], fleet }: CommandSpec): Flag[] {
  return [...flags, ...(fleet ? FLEET_FLAGS : [])];
}

/** All that these commands accept. */
export function flagsOf(...commands: readonly CommandSpec[]): Flag[] {
  return [...commands.flatMap(ownFlags), ...Object.values(SHARED_FLAGS).flat()];
}

export function settingsUsedBy({ uses }: CommandSpec, args: readonly string[]): readonly string[] {
  return typeof uses === 'function' ? uses(args) : uses;
}
