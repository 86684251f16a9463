import type { Plugin } from 'esbuild';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { bytecodeFileOf } from '../src/cli/bundles.js';
import { commandNamed } from '../src/cli/catalogue.js';
import { bundle, bytecodeOf, embed, leaveOut, ON_DEMAND, withoutImports } from './bundle.js';
import { notices } from './notices.js';

/** Whether a file is that of a command whose code the smaller bundle lacks. */
const isNotPreloaded = (file: string) =>
  /cli[\\/]commands[\\/]/.test(file) && !commandNamed(basename(file, '.ts'))?.preloaded;

/** Writes a bundle that src/cli/package.ts loads, and its bytecode. */
async function bundleCommands(name: string, plugins: Plugin[]): Promise<string[]> {
  const inputs = await bundle({
    entryPoints: { [name]: 'src/cli/execute.ts' },
    format: 'cjs',
    outExtension: { '.js': '.cjs' },
    supported: { 'dynamic-import': false },
    plugins: [embed, leaveOut, ...plugins],
  });
  await writeFile(`dist/${bytecodeFileOf(name)}`, bytecodeOf(await readFile(`dist/${name}.cjs`, 'utf8')));
  return inputs;
}

await rm('dist', { recursive: true, force: true });
const inputs = await Promise.all([
  // The parser reads the commands' flags, and never loads their code.
  bundle({
    entryPoints: { cli: 'src/cli/package.ts' },
    format: 'esm',
    plugins: [embed, withoutImports(() => true)],
  }),
  bundle({ entryPoints: { index: 'src/index.ts' }, format: 'esm' }),
  bundle({
    entryPoints: ON_DEMAND,
    format: 'cjs',
    outExtension: { '.js': '.cjs' },
    footer: { js: 'module.exports = module.exports.default ?? module.exports;' },
  }),
  bundleCommands('commands', []),
  bundleCommands('preloaded', [withoutImports(isNotPreloaded)]),
]);
await writeFile('dist/THIRD-PARTY-NOTICES.txt', notices(inputs.flat()));
