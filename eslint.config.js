import js from '@eslint/js';
import { createTypeScriptImportResolver } from 'eslint-import-resolver-typescript';
import { importX } from 'eslint-plugin-import-x';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';

const WINGS = ['install', 'prepare', 'check'];
const BELOW_STACK = ['base', 'kube', 'engine', 'numa', 'kubelet'];
const BELOW_WINGS = [...BELOW_STACK, 'stack'];

/** What each folder of src may import. An entry that ends in `/*` admits only the files at the top of that folder. */
const MAY_IMPORT = {
  base: [],
  kube: ['base'],
  engine: ['base', 'kube'],
  numa: ['base', 'kube'],
  kubelet: ['base', 'kube', 'numa'],
  stack: BELOW_STACK,
  install: BELOW_WINGS,
  prepare: [...BELOW_WINGS, 'install/*', 'check/*'],
  check: BELOW_WINGS,
  fleet: [...BELOW_WINGS, ...WINGS],
  cli: [...BELOW_WINGS, ...WINGS, 'fleet'],
};

/** `files` are in `folder`, and may import `more` than the rest of it. */
function importRules(folder, files = `src/${folder}/**`, more = []) {
  const allowed = [folder, ...MAY_IMPORT[folder], ...more].map((each) =>
    each.replace('*', '[^/]+$').replace(/^\w+$/, '$&/'),
  );
  const folders = [...Object.keys(MAY_IMPORT).map((each) => `${each}/`), 'index\\.js'].join('|');
  const patterns = [
    { regex: `^(\\.\\./)+(?!${allowed.join('|')})(${folders})`, message: 'See docs/architecture.md.' },
    ...(folder === 'cli' ? [] : [{ regex: '^(chalk|ora)$', message: 'Only src/cli draws.' }]),
  ];
  return { files: [files], rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] } };
}

const NO_WARRANTS = {
  selector:
    'NewExpression[callee.name="Warrant"], ImportSpecifier[imported.name="Warrant"][local.name!="Warrant"], TSAsExpression > TSTypeReference.typeAnnotation[typeName.name=/^(Warrant|Deletion|Writer|WritingRun)$/]',
  message: 'Only the gate and the files named warrants.ts may allow a write. See docs/architecture.md.',
};

const NO_LOCAL_CLOCK = {
  selector:
    'MemberExpression[object.name="Date"][property.name="now"], NewExpression[callee.name="Date"][arguments.length=0]',
  message: "Compare the cluster's timestamps with api.now(), and measure durations with performance.now().",
};

/** These files compare no timestamp of the cluster with the local clock. */
const LOCAL_CLOCK_FILES = [
  'src/kube/auth/*.ts',
  'src/kube/client/connection.ts',
  'src/engine/state/lock.ts',
  'src/install/revisions/fleet-runs.ts',
  'src/check/status/metrics.ts',
  'src/cli/commands/status.ts',
];

/** These test files may import each other, but nothing else of the project. So none reaches src by way of another. */
function sharesNoCode(folder, names) {
  const allowed = names.map((name) => `\\./${name}`).join('|');
  const message = 'A simulated part or an oracle shares no code with tasd. See docs/contributing.md.';
  const patterns = [{ regex: `^(?!(${allowed})\\.js$)(\\.|tasd($|/))`, message }];
  return {
    files: names.map((name) => `${folder}/${name}.ts`),
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] },
  };
}

export default defineConfig(
  { ignores: ['dist', 'release', 'test/releases/*/'] },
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
  {
    files: ['src/**/*.ts'],
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts'],
      'import-x/resolver-next': [createTypeScriptImportResolver()],
    },
    rules: {
      'no-console': 'error',
      // An import of types alone must load nothing, since each command loads only what it runs.
      '@typescript-eslint/consistent-type-imports': ['error', { fixStyle: 'inline-type-imports' }],
      '@typescript-eslint/no-import-type-side-effects': 'error',
      'no-restricted-syntax': ['error', NO_WARRANTS, NO_LOCAL_CLOCK],
      'import-x/no-duplicates': ['error', { 'prefer-inline': true }],
      'import-x/no-cycle': ['error', { ignoreExternal: true, includeTypes: true }],
    },
  },
  {
    files: ['src/**/warrants.ts', 'src/engine/plan/gate.ts', 'src/kube/client/warrant.ts'],
    rules: { 'no-restricted-syntax': ['error', NO_LOCAL_CLOCK] },
  },
  { files: LOCAL_CLOCK_FILES, rules: { 'no-restricted-syntax': ['error', NO_WARRANTS] } },
  ...Object.keys(MAY_IMPORT).map((folder) => importRules(folder)),
  // A snapshot holds what `validate` found.
  importRules('check', 'src/check/snapshot.ts', ['prepare/validate.js']),
  sharesNoCode('test/cluster', [
    'client',
    'kubelets',
    'models',
    'nodes',
    'packages',
    'probes',
    'programs',
    'programs-in-pods',
    'releases',
  ]),
  sharesNoCode('test/histories', [
    'accidents',
    'dice',
    'edits',
    'failed-parts',
    'generate',
    'invariants',
    'moves',
    'objects-api',
    'observer',
    'other-tools',
    'plots',
    'rollouts',
    'run',
    'scope',
    'state',
    'steps',
  ]),
);
