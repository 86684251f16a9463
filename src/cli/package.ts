import { existsSync, readFileSync } from 'node:fs';
import Module, { createRequire } from 'node:module';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { Script } from 'node:vm';
import { asFunction, bytecodeFileOf } from './bundles.js';
import { commandNamed } from './catalogue.js';
import { type Commands, runCommandLine } from './main.js';
import type { Streams } from './views/terminal.js';

/**
 * Turns on Node's compile cache, which exists from Node 22.
 * It is kept in the user's cache folder, since the default folder is under /tmp, where another user could plant code.
 */
function useCompileCache({ XDG_CACHE_HOME: cache }: Streams['env']): void {
  const { enableCompileCache } = Module as { enableCompileCache?: (folder: string) => unknown };
  enableCompileCache?.(join(cache || join(homedir(), '.cache'), 'tasd', 'compiled'));
}

/**
 * Loads the smallest bundle that has the command, with the bytecode that the build left beside it.
 * If there is no bytecode for this version of Node, Node's own compile cache is used instead.
 */
function loadCommands(command: string | undefined, env: Streams['env']): Commands {
  const bundle = commandNamed(command)?.preloaded ? 'preloaded' : 'commands';
  const [source, bytecode] = [
    new URL(`${bundle}.cjs`, import.meta.url),
    new URL(bytecodeFileOf(bundle), import.meta.url),
  ];
  const require = createRequire(source);
  if (!existsSync(bytecode)) {
    useCompileCache(env);
    return require(`./${bundle}.cjs`) as Commands;
  }
  const module = { exports: {} };
  const options = { filename: source.href, cachedData: readFileSync(bytecode) };
  const script = new Script(asFunction(readFileSync(source, 'utf8')), options);
  (script.runInThisContext() as (module: object, require: NodeJS.Require) => void)(module, require);
  return module.exports as Commands;
}

/** The entry of the npm package. */
export function main(argv: readonly string[], streams: Streams): Promise<number> {
  return runCommandLine(argv.slice(2), argv[1] ?? '', streams, (command) =>
    loadCommands(command, streams.env),
  );
}
