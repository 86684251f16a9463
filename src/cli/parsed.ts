/** The flags that were given, by name. */
export type GivenFlags = Map<string, string | string[] | boolean>;

/** A command line, as the parser hands it on. */
export interface Parsed {
  /** "tasd", or "kubectl tasd". */
  readonly program: string;
  /** The word that names the command. It may name no known command. */
  readonly command?: string;
  readonly args: readonly string[];
  readonly given: GivenFlags;
  readonly json: boolean;
  /** The parser's error message, if the command line is invalid. */
  readonly parseError?: string;
}
