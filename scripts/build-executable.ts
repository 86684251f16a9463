import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundle } from './bundle.js';

// Writes release/tasd: a copy of this Node, with a snapshot of tasd's start inside it.
const folder = 'release';
const [target, main, config, blob] = ['tasd', 'main.js', 'sea.json', 'sea.blob'].map((name) =>
  join(folder, name),
) as [string, string, string, string];
const run = (program: string, ...args: string[]) => execFileSync(program, args, { stdio: 'pipe' });

await bundle({
  entryPoints: { main: 'src/cli/executable.ts' },
  outdir: folder,
  format: 'iife',
  supported: { 'dynamic-import': false },
});
// V8 compiles a function when it is first called, unless it is told otherwise.
const source = JSON.stringify(`(function (require) { "use strict"; ${readFileSync(main, 'utf8')} })`);
writeFileSync(
  main,
  `const v8 = require('v8'); v8.setFlagsFromString('--no-lazy'); const start = (0, eval)(${source}); v8.setFlagsFromString('--lazy'); start(require);`,
);
writeFileSync(
  config,
  JSON.stringify({ main, output: blob, useSnapshot: true, disableExperimentalSEAWarning: true }),
);
run(process.execPath, '--experimental-sea-config', config);

const onMac = process.platform === 'darwin';
rmSync(target, { force: true });
copyFileSync(process.execPath, target);
chmodSync(target, 0o755);
if (onMac) run('codesign', '--remove-signature', target);
run(
  'node_modules/.bin/postject',
  target,
  'NODE_SEA_BLOB',
  blob,
  '--sentinel-fuse',
  'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2',
  '--macho-segment-name',
  'NODE_SEA',
);
if (onMac) run('codesign', '--sign', '-', target);
for (const file of [main, config, blob]) rmSync(file);
copyFileSync('dist/THIRD-PARTY-NOTICES.txt', join(folder, 'THIRD-PARTY-NOTICES.txt'));
console.log(target);
