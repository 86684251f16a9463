import { type ClusterChoice, withCluster } from '../base/command.js';
import { usageError } from '../base/errors.js';
import { accessIn } from '../config/load.js';
import { openTerminal, type Streams } from '../output/terminal.js';
import { Call } from './call.js';
import type { CommandSpec } from './catalogue.js';
import { reportFailure } from './failure.js';
import { hintForHabit } from './help.js';
import type { Given } from './program.js';

// The parser is kept small for a fast start, so it gets these from here on the few runs that need them.
export { COMPONENT_NAMES } from '../components/registry.js';
export { complete } from './complete.js';

export interface Parsed {
  /** "tasd", or "kubectl tasd". */
  readonly name: string;
  readonly spec?: CommandSpec;
  readonly args: readonly string[];
  readonly given: Given;
  readonly json: boolean;
  /** The parser's complaint. */
  readonly mistake?: string;
}

/** Each command is initialised only when it is run, which keeps the start fast. */
const BODIES = {
  deploy: () => import('./commands/deploy.js'),
  remove: () => import('./commands/remove.js'),
  rollback: () => import('./commands/rollback.js'),
  history: () => import('./commands/history.js'),
  diff: () => import('./commands/diff.js'),
  render: () => import('./commands/render.js'),
  validate: () => import('./commands/validate.js'),
  setup: () => import('./commands/setup.js'),
  status: () => import('./commands/status.js'),
  verify: () => import('./commands/verify.js'),
  topology: () => import('./commands/topology.js'),
  explain: () => import('./commands/explain.js'),
  maintain: () => import('./commands/maintain.js'),
  snapshot: () => import('./commands/snapshot.js'),
  rbac: () => import('./commands/rbac.js'),
  detect: () => import('./commands/detect.js'),
  images: () => import('./commands/images.js'),
  config: () => import('./commands/config.js'),
  completion: () => import('./commands/completion.js'),
  version: () => import('./commands/version.js'),
};

export type CommandName = keyof typeof BODIES;

const SIGNALS = { SIGINT: 130, SIGTERM: 143 } as const;

/**
 * V8 lets its heap grow to four times what is alive, which a long wait on a large fleet then fills with garbage.
 * Changing a flag voids all bytecode caches, so a short run is spared it.
 */
function collectSooner(): void {
  const change = () => {
    process.getBuiltinModule('node:v8').setFlagsFromString('--heap-growing-percent=75');
  };
  setTimeout(change, 1000).unref();
}

/** For `explain` with no argument, the last -f is the pod, as kubectl's users expect. */
function withPodFile(parsed: Parsed): Parsed {
  const files = parsed.given.get('config');
  if (parsed.spec?.name !== 'explain' || parsed.args.length > 0 || !Array.isArray(files)) return parsed;
  return {
    ...parsed,
    args: files.slice(-1),
    given: new Map([...parsed.given, ['config', files.slice(0, -1)]]),
  };
}

function isFleet({ given }: Parsed): boolean {
  return given.has('contexts') || given.has('fleet');
}

function badUsage({ name, spec, mistake = '' }: Parsed): Error {
  const [complaint = '', suggestion = ''] = mistake.replace(/^error: /, '').split('\n');
  const help = `See "${[name, spec?.name].filter(Boolean).join(' ')} --help".`;
  return usageError(
    `${complaint.charAt(0).toUpperCase()}${complaint.slice(1).replace(/\.$/, '')}.`,
    hintForHabit(name, spec?.name, mistake) ?? `${suggestion.replace(/^\(|\)$/g, '')} ${help}`.trim(),
  );
}

/** A mistake in the settings is left for the command to report, if it needs them. */
function clusterOf(call: Call): Promise<ClusterChoice> {
  return call
    .layers()
    .then((layers) => accessIn(layers).cluster)
    .catch(() => ({}));
}

/** The one place where a command's outcome, its errors and signals turn into an exit code. */
export async function execute(given: Parsed, streams: Streams): Promise<number> {
  const asYaml = /^yaml$/i.test(String(given.given.get('output'))) && !given.spec?.format;
  const parsed = { ...withPodFile(given), json: given.json || asYaml };
  const terminal = openTerminal(streams, parsed.given.get('color') !== false);
  terminal.out.asYaml = asYaml;
  const interrupt = new AbortController();
  let interrupted: number | undefined;
  let call: Call | undefined;
  const listeners = Object.entries(SIGNALS).map(([signal, code]) => {
    // Before the cluster is contacted there is nothing to clean up; a second signal gives up on that.
    const stop = () => {
      if (interrupted ?? !call?.connected) process.exit(code);
      interrupted = code;
      interrupt.abort();
    };
    process.on(signal, stop);
    return () => process.off(signal, stop);
  });
  collectSooner();
  try {
    if (!parsed.spec || parsed.mistake) throw badUsage(parsed);
    call = new Call(parsed, parsed.spec, terminal, streams.env, interrupt.signal);
    const { run } = await BODIES[parsed.spec.name]();
    const body = async (each: Call) => withCluster(await clusterOf(each), () => run(each));
    const code = await (isFleet(parsed) ? (await import('./fleet.js')).runOnFleet(call, body) : body(call));
    return interrupted ?? code;
  } catch (error) {
    await call?.progress.close();
    const { code, report } = reportFailure(error, terminal, parsed.spec, call?.verbosity);
    if (parsed.json) terminal.out.json({ ...report, ...(isFleet(parsed) ? { clusters: [] } : {}) });
    return interrupted ?? code;
  } finally {
    await call?.progress.close();
    for (const remove of listeners) remove();
  }
}
