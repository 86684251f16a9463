import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';

/** What each folder of src may import, besides base. The output may also import any type. */
const LAYERS = {
  base: [],
  input: [],
  kube: ['input'],
  config: ['input', 'kube'],
  engine: ['kube'],
  stack: ['input', 'kube', 'config', 'engine'],
  topology: ['input', 'kube', 'config', 'engine', 'stack'],
  nodes: ['input', 'kube', 'engine', 'stack', 'topology'],
  operations: ['input', 'kube', 'config', 'engine', 'stack', 'topology', 'nodes'],
  output: [],
};

function layerRules([layer, allowed]) {
  const forbidden = [...Object.keys(LAYERS), 'cli'].filter(
    (other) => ![layer, 'base', ...allowed].includes(other),
  );
  const patterns = [
    {
      regex: `^\\.\\./(${forbidden.join('|')})/`,
      allowTypeImports: layer === 'output',
      message: 'See docs/architecture.md.',
    },
    ...(layer === 'output' ? [] : [{ regex: '^(chalk|ora)$', message: 'Only src/output draws.' }]),
  ];
  return {
    files: [`src/${layer}/**`],
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] },
  };
}

export default defineConfig(
  { ignores: ['dist', 'test/releases/*/'] },
  js.configs.recommended,
  {
    files: ['**/*.ts'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/restrict-template-expressions': [
        'error',
        { allowNumber: true, allowBoolean: true },
      ],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      // The API sends plain JSON, whose type only the caller knows.
      '@typescript-eslint/no-unnecessary-type-parameters': 'off',
    },
  },
  { files: ['**/*.js'], languageOptions: { globals: { process: 'readonly' } } },
  { files: ['src/**'], rules: { 'no-console': 'error' } },
  ...Object.entries(LAYERS).map(layerRules),
);
