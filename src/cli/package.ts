import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Script } from 'node:vm';
import type { Streams } from '../output/terminal.js';
import { type Commands, runCommandLine } from './main.js';

/**
 * Loads the bundled commands with the bytecode that the build left beside them, which saves a fifth of a short run.
 * V8 checks that the bytecode is its own, and else compiles the source as usual.
 */
function loadCommands(): Commands {
  const url = new URL('commands.js', import.meta.url);
  const script = new Script(readFileSync(url, 'utf8'), {
    filename: url.href,
    cachedData: readFileSync(new URL('commands.bytecode', url)),
  });
  return (script.runInThisContext() as (require: NodeJS.Require) => Commands)(createRequire(url));
}

/** The entry of the npm package. */
export function main(argv: readonly string[], streams: Streams): Promise<number> {
  return runCommandLine(argv.slice(2), argv[1] ?? '', streams, loadCommands);
}
