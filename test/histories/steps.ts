import { toMerged } from 'es-toolkit';

export type Settings = Record<string, unknown>;

/** One command of tasd. */
export interface Command {
  readonly verb: 'deploy' | 'remove' | 'rollback';
  /** Without any, the command is about all components. */
  readonly components?: readonly string[];
  readonly pools?: readonly string[];
  /** The content of a config file, without its header. */
  readonly file?: Settings;
  /** Settings that are given as flags. */
  readonly flags?: Settings;
  readonly revision?: number;
  readonly reuseConfig?: boolean;
  readonly resetConfig?: boolean;
  readonly deleteData?: boolean;
  readonly takeOwnership?: boolean;
  readonly orphan?: boolean;
  readonly dryRun?: boolean;
  /** The run gets this signal after that many writes. With `to`, only the writes to that resource count. */
  readonly stop?: {
    readonly signal: 'SIGKILL' | 'SIGINT';
    readonly afterWrites: number;
    readonly to?: 'daemonsets' | 'pods';
  };
}

/** `choice` picks one of the objects that the cluster has at that moment. */
export type Accident =
  | {
      readonly accident: 'delete';
      readonly target: 'workload' | 'object' | 'record';
      readonly choice: number;
    }
  | {
      readonly accident: 'add a key' | 'fill a placeholder' | 'overwrite a key' | 'add a neighbour';
      readonly choice: number;
    }
  | {
      readonly accident: 'give data an owner';
      readonly data: 'their Secret' | 'their claim' | 'an extra';
      readonly choice: number;
    }
  | { readonly accident: 'relabel' | 'join'; readonly node: string; readonly pool: string | null }
  | { readonly accident: 'leave'; readonly node: string }
  | { readonly accident: 'Helm claims'; readonly components: readonly string[] }
  | { readonly accident: 'install their updater'; readonly stalled: boolean }
  | { readonly accident: 'require a label' };

export type Step = Command | Accident;

export interface Result {
  /** A run that is `refused` wrote nothing. One that `failed` or was `stopped` did write. */
  readonly outcome: 'done' | 'refused' | 'failed' | 'stopped';
  readonly errors: readonly { readonly reason: string; readonly message: string }[];
  /** What the run reported. */
  readonly objects: readonly {
    component: string;
    kind: string;
    namespace: string;
    name: string;
    action: string;
  }[];
}

export const HEADER = { apiVersion: 'tasd/v1', kind: 'Config' };

/** The settings that the oracle needs to know what a command was asked to do. */
interface KnownSettings {
  readonly updater?: { readonly type?: string };
  readonly wait?: { readonly enabled?: boolean };
  readonly deploy?: Readonly<Partial<Record<'replaceUpdater' | 'adopt' | 'atomic' | 'canary', unknown>>>;
  readonly scheduler?: { readonly cache?: object };
  readonly pools?: object;
  readonly routing?: { readonly enabled?: boolean };
}

export function settingsOf({ file = {}, flags = {} }: Command): KnownSettings {
  return toMerged(file, flags);
}

function setFlags(value: unknown, path: readonly string[] = []): string[] {
  const isMap = typeof value === 'object' && value !== null && !Array.isArray(value);
  if (isMap && (path.length === 0 || Object.keys(value).length > 0))
    return Object.entries(value).flatMap(([key, each]) => setFlags(each, [...path, key]));
  const assignment = `${path.join('.')}=${typeof value === 'string' ? value : JSON.stringify(value)}`;
  return [`--set ${typeof value === 'object' ? `'${assignment}'` : assignment}`];
}

/** The command as it is typed in bash. */
export function commandLine(command: Command): string {
  const { verb, components = [], pools = [], file, flags = {}, revision, stop } = command;
  return [
    `tasd ${verb}`,
    revision,
    ...components,
    ...pools.map((pool) => `--pool ${pool}`),
    command.reuseConfig && '--reuse-config',
    command.resetConfig && '--reset-config',
    command.deleteData && '--delete-data',
    command.takeOwnership && '--take-ownership',
    command.orphan && '--orphan',
    command.dryRun && '--dry-run',
    ...setFlags(flags),
    file && `-f - <<< '${JSON.stringify({ ...HEADER, ...file })}'`,
    stop && ` # ${stop.signal} after write ${stop.afterWrites}${stop.to ? ` to ${stop.to}` : ''}`,
  ]
    .filter(Boolean)
    .join(' ');
}
