export type Settings = Record<string, unknown>;

/** One command of tasd. */
export interface Command {
  readonly verb: 'deploy' | 'remove' | 'rollback';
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
  readonly dryRun?: boolean;
  /** The run gets this signal after that many writes. */
  readonly stop?: { readonly signal: 'SIGKILL' | 'SIGINT'; readonly afterWrites: number };
}

/** `choice` picks one of the objects that the cluster has at that moment. */
export type Accident =
  | {
      readonly accident: 'delete';
      readonly target: 'workload' | 'object' | 'record';
      readonly choice: number;
    }
  | { readonly accident: 'add a key' | 'add a neighbour'; readonly choice: number }
  | { readonly accident: 'relabel'; readonly node: string; readonly pool: string | null };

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
    command.dryRun && '--dry-run',
    ...setFlags(flags),
    file && `-f - <<< '${JSON.stringify({ ...HEADER, ...file })}'`,
    stop && ` # ${stop.signal} after write ${stop.afterWrites}`,
  ]
    .filter(Boolean)
    .join(' ');
}
