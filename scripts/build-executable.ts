import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundle } from './bundle.js';

/** The executable is a copy of the program `node`, so that one file must hold all of Node. */
function obstacleIn(built: object): string | undefined {
  if ('node_shared' in built && built.node_shared) return 'most of it is in the shared library libnode';
  if ('single_executable_application' in built && !built.single_executable_application)
    return 'it was built without support for that';
  return undefined;
}

// Writes release/tasd: a copy of this Node, with a snapshot of tasd's start inside it.
const folder = 'release';
const [target, program, main, config, blob] = ['tasd', 'program.js', 'main.js', 'sea.json', 'sea.blob'].map(
  (name) => `${folder}/${name}`,
) as [string, string, string, string, string];
const run = (file: string, ...args: string[]) => execFileSync(file, args, { stdio: 'pipe' });

const obstacle = obstacleIn(process.config.variables);
if (obstacle) {
  console.error(
    `error: This Node (${process.version}, ${process.execPath}) cannot make a single executable: ${obstacle}.`,
  );
  console.error(
    '  fix: Use an official build of Node, as the Dockerfile does. The npm package works with this Node.',
  );
  process.exit(1);
}

await bundle({
  entryPoints: { program: 'src/cli/executable.ts' },
  outdir: folder,
  format: 'iife',
  supported: { 'dynamic-import': false },
});
// V8 compiles a function when it is first called, unless it is told otherwise. The snapshot is to hold all of them compiled.
writeFileSync(
  main,
  `const [fs, v8, vm] = [require('fs'), require('v8'), require('vm')];
  v8.setFlagsFromString('--no-lazy');
  const start = vm.runInThisContext('(function (require) {"use strict";' + fs.readFileSync('${program}', 'utf8') + '})');
  v8.setFlagsFromString('--lazy');
  start(require);`,
);
writeFileSync(
  config,
  JSON.stringify({
    main,
    output: blob,
    useSnapshot: true,
    disableExperimentalSEAWarning: true,
    // With this flag, Node does not parse its root certificates where the kubeconfig names the CA. Node 20 ignores the key.
    execArgv: ['--use-openssl-ca'],
  }),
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
for (const file of [program, main, config, blob]) rmSync(file);
copyFileSync('dist/THIRD-PARTY-NOTICES.txt', join(folder, 'THIRD-PARTY-NOTICES.txt'));
console.log(target);
