import { describe, expect, test } from 'vitest';
import { UsageError } from '../../src/base/errors.js';
import { COMMANDS } from '../../src/cli/catalogue.js';
import { layersOf } from '../../src/config/load.js';
import { setOverride } from '../../src/config/overrides.js';
import * as library from '../../src/index.js';
import { onFleet, rbac, remove, render, validate } from '../../src/index.js';
import { choosesUpdater } from '../../src/library/remove.js';
import { checkDistinct, type Identity } from '../../src/operations/fleet-identity.js';

const env = { KUBECONFIG: '/missing' };

test.each([
  [{ context: 'staging' }, 'Pass it as config.cluster.context.'],
  [{ kubeContext: 'staging' }, 'Pass it as config.cluster.context.'],
  [{ kubeconfig: 'other' }, 'Pass it as config.cluster.kubeconfig.'],
  [{ as: 'nobody' }, 'Pass it as config.cluster.as.'],
  [{ wait: true }, 'Pass it as config.wait.'],
  [{ updaterType: 'NFD' }, 'Pass it as config.updater.type.'],
  [{ contexts: ['east'] }, 'Call onFleet.'],
  [{ component: 'nfd' }, 'Did you mean "components"?'],
  [{ dry_run: true }, 'Did you mean "dryRun"?'],
  [{ kubeConfig: {} }, 'For a file, set config.cluster.kubeconfig.'],
])('%j is refused, since ignoring it would reach more than was meant', async (options, hint) => {
  await expect(remove({ env, ...(options as object) })).rejects.toMatchObject({ problems: [{ hint }] });
});

test('a node selector is an option of remove alone', async () => {
  await expect(render({ ...({ nodeSelector: { pool: 'a' } } as object) })).rejects.toThrow(
    'no option "nodeSelector"',
  );
});

test('a fleet and rbac check their options too', async () => {
  await expect(onFleet('remove', { env, contexts: ['east'], ...{ pool: 'a' } })).rejects.toThrow(
    'no option "pool"',
  );
  await expect(rbac({ commands: [] })).rejects.toThrow(UsageError);
});

test("keys that are the caller's own are let through", async () => {
  expect(await render({ components: ['api'], ...{ ticket: 7 } })).toHaveLength(1);
});

test.each([
  ['deplyo', 'Did you mean "deploy"?'],
  ['maintain', 'Valid: deploy, diff, rollback, history, remove, validate, status, verify, audit, plan.'],
  ['constructor', 'Valid: '],
  [undefined, 'Valid: '],
])('a fleet refuses the operation %s, and names those that it has', async (name, hint) => {
  const running = onFleet(name as 'deploy', { env, contexts: ['east'] });
  await expect(running).rejects.toThrow(UsageError);
  await expect(running).rejects.toMatchObject({
    problems: [{ hint: expect.stringContaining(hint) as unknown }],
  });
});

test('each command that runs on a fleet has a function of its name', () => {
  expect(COMMANDS.filter(({ name, fleet }) => fleet && !(name in library))).toEqual([]);
});

test.each([
  ['configz-ready.json', true],
  ['configz-default.json', false],
])('the validation of %s has ok: %s', async (file, ok) => {
  expect(await validate({ kubeletConfig: `test/data/${file}` })).toMatchObject({ ok, success: ok });
});

test.each<[library.ConfigInput, string[], boolean]>([
  [{}, [], false],
  [{ updater: { verbose: 2 } }, ['updater={verbose: 3}'], false],
  [{ apiVersion: 'tasd/v1' }, [], true],
  [{ updater: { type: 'NFD' } }, [], true],
  [{ pools: { rest: {} } }, [], true],
  [{}, ['updater.type=NFD'], true],
  [{}, ['updater={type: NFD}'], true],
  [{}, ['pools.rest.updater=nfd'], true],
  [{}, ['pools={rest: {}}'], true],
])('whether the config %j with --set %j chooses the updater to remove: %s', (config, sets, chooses) => {
  expect(choosesUpdater({ ...layersOf(config), overrides: sets.map(setOverride) })).toBe(chooses);
});

describe('the clusters of a fleet', () => {
  const fleet = (...clusters: [server: string, uid?: string][]): Identity[] =>
    clusters.map(([server, uid], index) => ({ name: `c${index}`, server, uid }));

  test.each([
    ['one UID at two addresses', fleet(['a', '1'], ['b', '2'], ['c', '1']), 'c0 and c2 are the same cluster'],
    [
      'one address, and a UID that is unknown',
      fleet(['a', '1'], ['a']),
      'c0 and c1 have the same server address',
    ],
  ])('are refused with %s', (_case, clusters, message) => {
    expect(() => checkDistinct(clusters)).toThrow(message);
  });

  test.each([
    ['two UIDs behind one proxy', fleet(['a', '1'], ['a', '2']), []],
    ['a single unknown UID', fleet(['a']), []],
    [
      'two addresses, and a UID that is unknown',
      fleet(['a', '1'], ['b']),
      [expect.stringContaining('could not be read in c1.')],
    ],
  ])('pass with %s, and tasd says what it could not check', (_case, clusters, warnings) => {
    expect(checkDistinct(clusters)).toEqual(warnings);
  });
});
