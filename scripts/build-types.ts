import { rollup } from 'rollup';
import { dts } from 'rollup-plugin-dts';

// The package has no dependencies, so its types must not import those that the source uses.
const bundle = await rollup({
  input: 'src/index.ts',
  plugins: [dts({ compilerOptions: { stripInternal: true } })],
  treeshake: { moduleSideEffects: false },
});
await bundle.write({ file: 'dist/index.d.ts' });
