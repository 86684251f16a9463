import { build, type BuildOptions, type Plugin } from 'esbuild';
import { spawnSync } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { asFunction } from '../src/cli/bundles.js';
import { yamlModule } from './yaml-module.js';

/** Libraries that few runs need, each in a file of its own so that the others do not load them. */
export const ON_DEMAND: Record<string, string> = {
  ora: 'ora',
  socks: 'socks',
};

export const embed: Plugin = {
  name: 'embed',
  setup(bundler) {
    bundler.onLoad({ filter: /\.yaml$/ }, async ({ path }) => ({
      contents: yamlModule(await readFile(path, 'utf8')),
    }));
    // Importing one of Node's modules would load every lazy part of it. The bundled CommonJS libraries need this too.
    bundler.onResolve({ filter: /^[\w:/]+$/ }, ({ path }) =>
      isBuiltin(path) ? { path, namespace: 'builtin' } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule('${path}');`,
    }));
  },
};

export const leaveOut: Plugin = {
  name: 'leave-out',
  setup(bundler) {
    for (const [name, library] of Object.entries(ON_DEMAND)) {
      bundler.onResolve({ filter: new RegExp(`^${library}$`) }, () => ({
        path: `./${name}.cjs`,
        external: true,
      }));
    }
  },
};

/** Puts an empty module in place of each `import()` of the source in some files, for a bundle that never makes those calls. */
export function withoutImports(isIn: (file: string) => boolean): Plugin {
  return {
    name: 'without-imports',
    setup(bundler) {
      bundler.onResolve({ filter: /^\./ }, ({ kind, importer }) =>
        kind === 'dynamic-import' && isIn(importer) ? { path: 'empty', namespace: 'empty' } : undefined,
      );
      bundler.onLoad({ filter: /./, namespace: 'empty' }, () => ({ contents: '' }));
    },
  };
}

const git = spawnSync('git', ['rev-parse', '--short=12', 'HEAD'], { encoding: 'utf8' });

export async function bundle(options: BuildOptions): Promise<string[]> {
  const { metafile } = await build({
    outdir: 'dist',
    bundle: true,
    minify: true,
    platform: 'node',
    target: 'node20.19',
    legalComments: 'none',
    define: { BUILD_COMMIT: JSON.stringify(git.status === 0 ? git.stdout.trim() : 'unknown') },
    plugins: [embed],
    ...options,
    metafile: true,
  });
  return Object.keys(metafile.inputs);
}

/** V8 compiles a function when it is first called, unless it is told otherwise. */
export function bytecodeOf(source: string): Buffer {
  setFlagsFromString('--no-lazy');
  const script = new Script(asFunction(source));
  setFlagsFromString('--lazy');
  return script.createCachedData();
}
