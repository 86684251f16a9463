import { spawnSync } from 'node:child_process';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { build } from 'esbuild';
import { notices } from './notices.js';
import { yamlModule } from './yaml-module.js';

const git = spawnSync('git', ['rev-parse', '--short=12', 'HEAD'], { encoding: 'utf8' });

await rm('dist', { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: { cli: 'src/cli/main.ts', index: 'src/index.ts' },
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  splitting: true,
  minify: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  metafile: true,
  legalComments: 'none',
  define: { BUILD_COMMIT: JSON.stringify(git.status === 0 ? git.stdout.trim() : 'unknown') },
  // The bundled CommonJS libraries require Node's own modules.
  banner: { js: 'const require = process.getBuiltinModule;' },
  plugins: [
    {
      name: 'manifests',
      setup(bundler) {
        bundler.onLoad({ filter: /\.yaml$/ }, async ({ path }) => ({
          contents: yamlModule(await readFile(path, 'utf8')),
        }));
      },
    },
  ],
});
await writeFile('dist/THIRD-PARTY-NOTICES.txt', notices(Object.keys(metafile.inputs)));
