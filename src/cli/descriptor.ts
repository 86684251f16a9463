import type { Call } from './call.js';
import type { CommandSpec } from './spec.js';

/** All that tasd knows of one command. The help loads every descriptor, so one must import nothing heavy at its top. */
export interface Descriptor extends CommandSpec {
  /** Loads the code that calls the library, prints the report and gives the exit code. */
  readonly body: () => Promise<{ readonly run: (call: Call) => number | Promise<number> }>;
  /**
   * Its start is made fast: the package has a smaller bundle for it, and the executable loads its body at build time.
   * That body must need no module that a startup snapshot cannot hold.
   */
  readonly preloaded?: boolean;
}
