/** The flags that were given, by name. */
export type Given = Map<string, string | string[] | boolean>;

/** A command line, as the parser hands it on. */
export interface Parsed {
  /** "tasd", or "kubectl tasd". */
  readonly program: string;
  /** The word that names the command, be it a known one or not. */
  readonly command?: string;
  readonly args: readonly string[];
  readonly given: Given;
  readonly json: boolean;
  /** The parser's complaint. */
  readonly mistake?: string;
}
