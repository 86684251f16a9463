import { readFile, rm, writeFile } from 'node:fs/promises';
import { bundle, bytecodeOf, embed, leaveOut, ON_DEMAND, withoutImports } from './bundle.js';
import { notices } from './notices.js';

await rm('dist', { recursive: true, force: true });
const inputs = await Promise.all([
  // The parser reads the commands' descriptors, and loads neither their bodies nor their rights.
  bundle({
    entryPoints: { cli: 'src/cli/package.ts' },
    format: 'esm',
    plugins: [embed, withoutImports(/^\./)],
  }),
  // The library loads their rights, but no body.
  bundle({
    entryPoints: { index: 'src/index.ts' },
    format: 'esm',
    plugins: [embed, withoutImports(/^\.\/run\.js$/)],
  }),
  bundle({
    entryPoints: ON_DEMAND,
    format: 'cjs',
    outExtension: { '.js': '.cjs' },
    footer: { js: 'module.exports = module.exports.default ?? module.exports;' },
  }),
  // A function that src/cli/package.ts calls, since Node 20 keeps no bytecode for a module.
  bundle({
    entryPoints: { commands: 'src/cli/execute.ts' },
    format: 'iife',
    globalName: 'commands',
    banner: { js: '(function (require) { "use strict";' },
    footer: { js: 'return commands; })' },
    supported: { 'dynamic-import': false },
    plugins: [embed, leaveOut],
  }),
]);
await writeFile('dist/commands.bytecode', bytecodeOf(await readFile('dist/commands.js', 'utf8')));
await writeFile('dist/THIRD-PARTY-NOTICES.txt', notices(inputs.flat()));
