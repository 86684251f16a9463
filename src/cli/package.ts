import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type { Streams } from '../output/terminal.js';
import { type Built, loadCommands } from './launch.js';
import { runCommandLine } from './main.js';

const BUILT: Built = {
  read: (name) => readFileSync(new URL(name, import.meta.url)),
  require: (name): unknown => createRequire(import.meta.url)(name),
};

/** The entry of the npm package, whose files lie beside it. */
export function main(argv: readonly string[], streams: Streams): Promise<number> {
  return runCommandLine(argv.slice(2), argv[1] ?? '', streams, () => loadCommands(BUILT));
}
