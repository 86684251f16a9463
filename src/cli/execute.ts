import { type ClusterChoice, withCluster } from '../base/command.js';
import { usageError } from '../base/errors.js';
import { Call } from './call.js';
import { commandNamed } from './catalogue.js';
import { reportFailure } from './exit.js';
import { hintForHabit } from './help.js';
import type { Parsed } from './parsed.js';
import type { CommandSpec } from './spec.js';
import { openTerminal, type Streams } from './views/terminal.js';

// The parser's bundle is kept small for a fast start.
// It loads these two exports from here, on the few runs that need them.
export { COMPONENT_NAMES } from '../stack/components/registry.js';
export const loadCompletion = () => import('./complete.js');

const SIGNALS = { SIGINT: 130, SIGTERM: 143 } as const;

/**
 * Makes V8 collect garbage sooner, once the run has lasted a second.
 * By default the heap grows to four times the live data, and a long wait on a large cluster fills it with garbage.
 * The change is delayed since setting a V8 flag voids all bytecode caches, which would slow a short run.
 */
function collectSooner(): void {
  const change = () => {
    process.getBuiltinModule('node:v8').setFlagsFromString('--heap-growing-percent=75');
  };
  setTimeout(change, 1000).unref();
}

/** Makes the last -f the argument of a command that takes a file and was given none. */
function withFileArgument(parsed: Parsed, spec: CommandSpec | undefined): Parsed {
  const files = parsed.given.get('config');
  if (!spec?.takesFile || parsed.args.length > 0 || !Array.isArray(files)) return parsed;
  return {
    ...parsed,
    args: files.slice(-1),
    given: new Map([...parsed.given, ['config', files.slice(0, -1)]]),
  };
}

function isFleet({ given }: Parsed): boolean {
  return ['contexts', 'fleet', 'wave', 'cluster'].some((name) => given.has(name));
}

function badUsage({ program, parseError = '' }: Parsed, spec: CommandSpec | undefined): Error {
  const [complaint = '', suggestion = ''] = parseError.replace(/^error: /, '').split('\n');
  const help = `See "${[program, spec?.name].filter(Boolean).join(' ')} --help".`;
  return usageError(
    `${complaint.charAt(0).toUpperCase()}${complaint.slice(1).replace(/\.$/, '')}.`,
    hintForHabit(program, spec, parseError) ?? `${suggestion.replace(/^\(|\)$/g, '')} ${help}`.trim(),
  );
}

/**
 * The config's choice of cluster. An invalid config is not reported here: the command does that if it needs the config.
 */
function clusterOf(call: Call): Promise<ClusterChoice> {
  return call
    .layers()
    .then((layers) => layers.access.cluster)
    .catch(() => ({}));
}

/** Runs a parsed command line. Only here do a command's outcome, its errors and signals turn into an exit code. */
export async function execute(given: Parsed, streams: Streams): Promise<number> {
  const spec = commandNamed(given.command);
  const asYaml = /^yaml$/i.test(String(given.given.get('output'))) && !spec?.format;
  const parsed = { ...withFileArgument(given, spec), json: given.json || asYaml };
  const terminal = openTerminal(streams, parsed.given.get('color') !== false);
  terminal.out.asYaml = asYaml;
  const interrupt = new AbortController();
  let interrupted: number | undefined;
  let call: Call | undefined;
  const listeners = Object.entries(SIGNALS).map(([signal, code]) => {
    // Exits at once if the cluster has not been contacted, since there is nothing to clean up.
    // A second signal exits too, without waiting for the clean-up.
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
    if (!spec || parsed.parseError) throw badUsage(parsed, spec);
    call = new Call(parsed, spec, terminal, streams.env, interrupt.signal);
    const loaded = await spec.load();
    const run = async (each: Call) =>
      withCluster(await clusterOf(each), async () => spec.run(each, loaded)).catch(each.inTermsOfFlags);
    const schema = isFleet(parsed) && spec.fleet?.(loaded);
    const code = await (schema
      ? (await import('./fleet.js')).runOnFleet(call, schema, run).catch(call.inTermsOfFlags)
      : run(call));
    return interrupted ?? code;
  } catch (error) {
    await call?.progress.close();
    const { code, report } = reportFailure(error, terminal, spec, call?.verbosity);
    if (parsed.json) terminal.out.json({ ...report, ...(isFleet(parsed) ? { clusters: [] } : {}) });
    return interrupted ?? code;
  } finally {
    await call?.progress.close();
    for (const remove of listeners) remove();
  }
}
