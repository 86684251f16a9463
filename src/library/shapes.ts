// The options that each function accepts. The message of each schema is the fix that a user is shown.
import { isPlainObject } from 'es-toolkit';
import * as z from 'zod/mini';
import { isFields, isList } from '../base/data.js';
import type { FleetChoice } from '../fleet/members.js';
import type { KubeConfigSource } from '../kube/auth/kubeconfig.js';
import { parseSelector } from '../kube/placement.js';
import type { ConfigInput } from '../stack/config/config.js';
import type { ComponentWord } from '../stack/selection.js';
import { duration, GIVE_A_VALUE, isBlank, text } from '../stack/settings/values.js';
import type * as Of from './options.js';

/** A schema for every key of `T`. */
type Shape<T> = { readonly [Key in keyof T]-?: z.ZodMiniType<T[Key]> };
/** Rules out a key that `T` lacks, and a schema that refuses a type which `T` allows. */
type NoMore<T, S> = {
  [Key in keyof S]: Key extends keyof T ? ([T[Key]] extends [z.output<S[Key]>] ? S[Key] : never) : never;
};

/** A shape compiles only if it has the same keys and types as `T`. */
function shapeOf<T>() {
  return <S extends Shape<T>>(shape: S & NoMore<T, S>): Shape<T> => shape;
}

function satisfying<T>(test: (value: unknown) => boolean, fix: string) {
  return z.optional(z.custom<T>(test, fix));
}

function callback<T>() {
  return satisfying<T>((value) => typeof value === 'function', 'Give a function.');
}

function listOf<Item extends z.ZodMiniType>(item: Item) {
  return z.readonly(z.array(item, 'Give a list.').check(z.minLength(1, GIVE_A_VALUE)));
}

function atLeast(least: number) {
  return z.int('Give a whole number.').check(z.gte(least, `Give ${least} or more.`));
}

const onOff = z.optional(z.boolean('Give true or false.'));
const word = z.optional(text);
const names = z.optional(listOf(text));
const paths = z.optional(z.union([text, listOf(text)], 'Give a path, or a list of paths.'));
const selector = satisfying<string>(
  (value) => typeof value === 'string' && !!parseSelector(value),
  'Write a label selector, like pool=numa, "zone in (a,b)" or !gpu.',
);
const nodeSelector = z.optional(
  z
    .record(text, z.string('Give text.'), "Write it like { pool: 'numa' }.")
    .check(z.refine((labels) => Object.keys(labels).length > 0, GIVE_A_VALUE)),
);
// selectComponents refuses a word that names no component.
const components = names as z.ZodMiniType<readonly ComponentWord[] | undefined>;

const SHARED = {
  // A promise that was not awaited must not pass for an empty config.
  config: satisfying<ConfigInput>(isPlainObject, 'Give a plain object with the settings of tasd.yaml.'),
  signal: satisfying<AbortSignal>((value) => value instanceof AbortSignal, 'Give an AbortSignal.'),
  onEvent: callback<Of.Options['onEvent']>(),
  env: satisfying<Of.Options['env']>(
    (value) => isFields(value) && Object.values(value).every((each = '') => typeof each === 'string'),
    'Give an object with text for each variable.',
  ),
  kubeConfig: satisfying<KubeConfigSource>(
    (value) => isFields(value) && typeof value.exportConfig === 'function',
    'Give a KubeConfig of @kubernetes/client-node. For a file, set config.cluster.kubeconfig.',
  ),
};
const CONSENTS = { deleteData: onOff, allowStranded: onOff, takeOwnership: onOff };
const STACK = { ...SHARED, components, pools: names, reuseConfig: onOff };
const PLAN = { ...STACK, ...CONSENTS, resetConfig: onOff };
const NODES = { ...SHARED, nodes: names, selector, pools: names };

export const SHAPES = {
  deploy: shapeOf<Of.DeployOptions>()({ ...PLAN, dryRun: onOff }),
  plan: shapeOf<Of.PlanOptions>()(PLAN),
  diff: shapeOf<Of.DiffOptions>()({ ...STACK, ...CONSENTS }),
  setup: shapeOf<Of.SetupOptions>()({
    ...PLAN,
    dryRun: onOff,
    selector,
    onValid: callback<Of.SetupOptions['onValid']>(),
  }),
  rollback: shapeOf<Of.RollbackOptions>()({
    ...SHARED,
    ...CONSENTS,
    revision: z.optional(atLeast(1)),
    dryRun: onOff,
  }),
  remove: shapeOf<Of.RemoveOptions>()({
    ...SHARED,
    components,
    pools: names,
    nodeSelector,
    orphan: onOff,
    dryRun: onOff,
    deleteData: onOff,
    allowStranded: onOff,
  }),
  history: shapeOf<Of.Options>()(SHARED),
  getConfig: shapeOf<Of.GetConfigOptions>()({
    ...SHARED,
    component: word,
    revision: z.optional(atLeast(1)),
    showSecrets: onOff,
  }),
  render: shapeOf<Of.RenderOptions>()({ ...STACK, showSecrets: onOff }),
  images: shapeOf<Of.StackOptions>()(STACK),
  rbac: shapeOf<Of.RbacOptions>()({
    ...SHARED,
    commands: listOf(text),
    components,
    reuseConfig: onOff,
    serviceAccount: word,
    skipKubelets: onOff,
    orphan: onOff,
    takeOwnership: onOff,
  }),
  detect: shapeOf<Of.DetectOptions>()({ ...SHARED, controlPlane: onOff }),
  init: shapeOf<Of.Options>()(SHARED),
  validate: shapeOf<Of.ValidateOptions>()({
    ...STACK,
    selector,
    from: paths,
    kubeletConfig: paths,
    offline: onOff,
  }),
  maintain: shapeOf<Of.MaintainOptions>()({
    ...NODES,
    exec: word,
    maxUnavailable: word,
    gracePeriod: z.optional(atLeast(0)),
    drainTimeout: word,
    ignoreDaemonSets: onOff,
    deleteEmptyDirData: onOff,
    force: onOff,
    always: onOff,
    abort: onOff,
    dryRun: onOff,
  }),
  status: shapeOf<Of.StatusOptions>()({ ...SHARED, pools: names, skipKubelets: onOff, from: paths }),
  serve: shapeOf<Of.ServeOptions>()({
    ...SHARED,
    address: text,
    interval: z.optional(duration),
    pools: names,
    skipKubelets: onOff,
  }),
  verify: shapeOf<Of.VerifyOptions>()({ ...NODES, all: onOff, probeImage: word, namespace: word }),
  topology: shapeOf<Of.TopologyOptions>()({ ...NODES, from: paths }),
  audit: shapeOf<Of.AuditOptions>()({
    ...SHARED,
    manifests: word,
    againstCluster: onOff,
    namespace: word,
    selector,
    pools: names,
    from: paths,
    all: onOff,
    measure: onOff,
    probeImage: word,
    failOn: z.optional(z.enum(['error', 'warning'], 'Give error or warning.')),
  }),
  explain: shapeOf<Of.ExplainOptions>()({
    ...NODES,
    pod: z.custom<string | object>(
      (value) => (typeof value === 'string' ? !isBlank(value) : isFields(value) || isList(value)),
      'Give a manifest, a path, - for stdin, or KIND/NAME.',
    ),
    namespace: word,
    count: z.optional(atLeast(1)),
    from: paths,
  }),
  snapshot: shapeOf<Of.SnapshotOptions>()({ ...SHARED, components, reuseConfig: onOff, selector }),
};

/** A run on a fleet takes these beside the options of its function. */
export const FLEET_SHAPE = shapeOf<FleetChoice>()({
  contexts: names,
  fleet: word,
  waves: z.optional(listOf(atLeast(0))),
  clusters: names,
  parallel: z.optional(atLeast(1)),
});
