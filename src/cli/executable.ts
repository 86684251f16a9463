import { basename } from 'node:path';
import { compileFunction } from 'node:vm';
import { memoize } from 'es-toolkit';
import { loadCommands } from './launch.js';
import { runCommandLine } from './main.js';

// The entry of the single executable, which holds the package's files as assets.
const sea = process.getBuiltinModule('node:sea') as { getRawAsset(name: string): ArrayBuffer };
const read = (name: string) => Buffer.from(sea.getRawAsset(name));

const load = memoize((name: string): unknown => {
  const module = { exports: {} };
  compileFunction(read(basename(name)).toString(), ['module', 'exports'], { filename: name }).call(
    undefined,
    module,
    module.exports,
  );
  return module.exports;
});

void runCommandLine(process.argv.slice(2), process.argv0, process, () =>
  loadCommands({ read, require: load }),
).then((code) => (process.exitCode ||= code));
