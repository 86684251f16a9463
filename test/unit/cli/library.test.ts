import { describe, expect, test } from 'vitest';
import { UsageError } from '../../../src/base/errors.js';
import { AUDIT_OPTIONS } from '../../../src/check/audit.js';
import { DETECT_OPTIONS } from '../../../src/check/detect.js';
import { EXPLAIN_OPTIONS } from '../../../src/check/explain.js';
import { SERVE_OPTIONS } from '../../../src/check/serve.js';
import { SNAPSHOT_OPTIONS } from '../../../src/check/snapshot.js';
import { STATUS_OPTIONS } from '../../../src/check/status.js';
import { TOPOLOGY_OPTIONS } from '../../../src/check/topology.js';
import { VERIFY_OPTIONS } from '../../../src/check/verify.js';
import { COMMANDS } from '../../../src/cli/catalogue.js';
import { checkDistinct, type ClusterIdentity } from '../../../src/fleet/identity.js';
import { FLEET_ROLES } from '../../../src/fleet/run.js';
import * as library from '../../../src/index.js';
import { onFleet, render, validate } from '../../../src/index.js';
import { DEPLOY_OPTIONS, PLAN_OPTIONS } from '../../../src/install/deploy.js';
import { DIFF_OPTIONS } from '../../../src/install/diff.js';
import { GET_CONFIG_OPTIONS } from '../../../src/install/get-config.js';
import { HISTORY_OPTIONS } from '../../../src/install/history.js';
import { IMAGES_OPTIONS } from '../../../src/install/images.js';
import { RBAC_OPTIONS } from '../../../src/install/rbac.js';
import { choosesUpdater, REMOVE_OPTIONS } from '../../../src/install/remove.js';
import { RENDER_OPTIONS } from '../../../src/install/render.js';
import { ROLLBACK_OPTIONS } from '../../../src/install/rollback.js';
import { INIT_OPTIONS } from '../../../src/prepare/init.js';
import { MAINTAIN_OPTIONS } from '../../../src/prepare/maintain.js';
import { SETUP_OPTIONS } from '../../../src/prepare/setup.js';
import { VALIDATE_OPTIONS } from '../../../src/prepare/validate.js';
import { layersOf } from '../../../src/stack/config/load.js';
import { setOverride } from '../../../src/stack/config/overrides.js';

const env = { KUBECONFIG: '/missing' };

const SCHEMAS = [
  AUDIT_OPTIONS,
  DEPLOY_OPTIONS,
  DETECT_OPTIONS,
  DIFF_OPTIONS,
  EXPLAIN_OPTIONS,
  GET_CONFIG_OPTIONS,
  HISTORY_OPTIONS,
  IMAGES_OPTIONS,
  INIT_OPTIONS,
  MAINTAIN_OPTIONS,
  PLAN_OPTIONS,
  RBAC_OPTIONS,
  REMOVE_OPTIONS,
  RENDER_OPTIONS,
  ROLLBACK_OPTIONS,
  SERVE_OPTIONS,
  SETUP_OPTIONS,
  SNAPSHOT_OPTIONS,
  STATUS_OPTIONS,
  TOPOLOGY_OPTIONS,
  VALIDATE_OPTIONS,
  VERIFY_OPTIONS,
];

type Call = [name: keyof typeof library, options: object, text: string];

/** Calls a function as a program in plain JavaScript might. */
function call(name: keyof typeof library, ...args: unknown[]): unknown {
  return (library[name] as (...args: unknown[]) => unknown)(...args);
}

/** The messages and hints of the UsageError with which a call is rejected. */
async function refusalOf(running: unknown): Promise<string> {
  const error = await (running as Promise<unknown>).catch((thrown: unknown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  return (error as UsageError).problems.map(({ message, hint }) => `${message} ${hint}`).join('\n');
}

describe.each(SCHEMAS)('$name', ({ name: word, shape }) => {
  const name = word as keyof typeof library;

  test('refuses an unknown option, even one that is undefined', async () => {
    for (const ticket of [7, undefined])
      expect(await refusalOf(call(name, { env, ticket }))).toContain(`${name} has no option "ticket".`);
  });

  test('refuses options that are no plain object', async () => {
    for (const options of [null, 'nfd', ['nfd'], Promise.resolve({}), Object.create({ env }) as object])
      expect(await refusalOf(call(name, options))).toContain(`The options of ${name} cannot be`);
  });

  test('refuses an empty value for each option', async () => {
    for (const option of Object.keys(shape))
      for (const value of [null, '', ' ', ',', ...(option === 'pod' ? [] : [[], [''], ['a', ' ']])])
        expect(await refusalOf(call(name, { env, [option]: value }))).toContain(
          `The option "${option}" cannot`,
        );
  });
});

test.each<Call>([
  ['remove', { keepTopology: true }, 'A setting of tasd.yaml goes into "config".'],
  ['remove', { selector: 'pool=a' }, 'remove has no option "selector".'],
  ['remove', { nodes: ['worker-0'] }, 'remove has no option "nodes".'],
  ['remove', { reuseConfig: true }, 'remove has no option "reuseConfig".'],
  ['remove', { contexts: ['east'] }, 'remove has no option "contexts".'],
  ['remove', { inFleet: {} }, 'Leave it out, and call onFleet.'],
  ['remove', { component: 'nfd' }, 'Did you mean "components"?'],
  ['rollback', { components: ['nfd'] }, 'rollback has no option "components".'],
  ['deploy', { nodeSelector: { pool: 'a' } }, 'deploy has no option "nodeSelector".'],
  ['plan', { dryRun: false }, 'plan has no option "dryRun".'],
  ['verify', { dryRun: true }, 'verify has no option "dryRun".'],
  ['snapshot', { pools: ['gpu'] }, 'snapshot has no option "pools".'],
  ['remove', { components: 'nfd' }, '"components" cannot be "nfd". Give a list.'],
  ['remove', { dryRun: 'false' }, '"dryRun" cannot be "false". Give true or false.'],
  ['remove', { pools: [undefined] }, '"pools" cannot contain undefined.'],
  ['remove', { nodeSelector: {} }, '"nodeSelector" cannot be an empty object. Give a value.'],
  ['remove', { components: ['scheduler'], nodeSelector: { pool: 'a' } }, 'this run removes none'],
  ['remove', { config: Promise.resolve({}) }, '"config" cannot be a promise.'],
  ['remove', { kubeConfig: {} }, 'For a file, set config.cluster.kubeconfig.'],
  ['remove', { kubeConfig: 'token: secret\n'.repeat(9) }, '"kubeConfig" cannot be this text.'],
  ['rollback', { revision: '2' }, '"revision" cannot be "2". Give a whole number.'],
  ['rollback', { revision: 0 }, '"revision" cannot be 0. Give 1 or more.'],
  ['serve', { address: ':0', interval: '30' }, 'Write a duration with its unit'],
  ['explain', {}, '"pod" is missing.'],
  ['remove', { config: { cluster: { context: '' } } }, 'cluster.context cannot be "".'],
  ['remove', { config: { cluster: { context: null } } }, 'cluster.context has no value.'],
  ['deploy', { config: { cluster: { as: null } }, reuseConfig: true }, 'cluster.as has no value.'],
  ['remove', { config: { cluster: { as: ' ' } } }, 'cluster.as cannot be " ".'],
  ['remove', { config: { cluster: { asGroups: [] } } }, 'cluster.asGroups cannot be'],
  ['remove', { config: { components: [] } }, 'components cannot be'],
  ['remove', { config: { components: null } }, 'components has no value.'],
  ['deploy', { config: { deploy: { canary: null } } }, 'deploy.canary has no value.'],
  ['deploy', { config: { extra: [''] } }, 'extra[0] cannot be "".'],
])('%s refuses %j', async (name, options, text) => {
  expect(await refusalOf(call(name, { env, ...options }))).toContain(text);
});

test.each([
  [{}, 'No cluster is named.'],
  [{ contexts: [] }, '"contexts" cannot be an empty list.'],
  [{ contexts: 'east' }, '"contexts" cannot be "east".'],
  [{ fleet: '' }, '"fleet" cannot be "".'],
  [{ fleet: 'fleet.yaml', waves: [], clusters: ['east'] }, '"waves" cannot be an empty list.'],
  [{ fleet: 'fleet.yaml', clusters: null }, '"clusters" cannot be null.'],
  [{ contexts: ['east'], parallel: 0 }, '"parallel" cannot be 0.'],
  [{ contexts: ['east'], pools: [] }, '"pools" cannot be an empty list.'],
  [{ contexts: ['east'], pool: 'a' }, 'remove has no option "pool".'],
  [{ contexts: ['east'], config: { cluster: { context: 'lab' } } }, 'is for a single cluster'],
])('a removal on a fleet refuses %j', async (options, text) => {
  expect(await refusalOf(call('onFleet', 'remove', { env, ...options }))).toContain(text);
});

test('the functions that make a config refuse what is no config and no path', async () => {
  expect(() => call('configFrom', null)).toThrow(UsageError);
  expect(await refusalOf(call('readConfig', 'tasd.yaml', undefined))).toContain('a path for each file');
});

test.each<library.RenderOptions>([
  { pools: undefined, signal: undefined, config: undefined },
  { env: process.env },
  { env: {} },
  { config: { rte: { nodeSelector: {}, priorityClassName: '' } } },
])('render accepts the undefined or meaningfully empty options of case %#', async (options) => {
  expect(await render({ components: ['api'], ...options })).toHaveLength(1);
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

test('each command that runs on a fleet has a role there, and a function of its name', () => {
  const names = COMMANDS.flatMap((command) => ('fleet' in command ? command.name : []));
  expect([...names, 'plan'].sort()).toEqual(Object.keys(FLEET_ROLES).sort());
  expect(names.filter((name) => !(name in library))).toEqual([]);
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
  expect(choosesUpdater(layersOf(config).withOverrides(...sets.map(setOverride)))).toBe(chooses);
});

describe('the clusters of a fleet', () => {
  const fleet = (...clusters: [server: string, uid?: string][]): ClusterIdentity[] =>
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
