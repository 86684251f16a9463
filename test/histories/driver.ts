import { merge, omitBy } from 'es-toolkit';
import {
  type ChangeReport,
  type ComponentWord,
  deploy,
  getConfig,
  remove,
  rollback,
  UsageError,
} from '../../src/index.js';
import type { Relay } from '../cluster/relay.js';
import type { Observer } from './observer.js';
import type { Write } from './run.js';
import { type Command, HEADER, type Result, type Settings } from './steps.js';

/** Every command gets these. Any deploy may go on with an unfinished canary. */
const PACE = { wait: { timeout: '20s' }, deploy: { canarySoak: '100ms' } };

function given<T extends Record<string, unknown>>(options: T): T {
  return omitBy(options, (value) => value === undefined) as T;
}

/** Runs commands through the library. It is the only part of the histories that knows tasd's code. */
export class Driver {
  constructor(
    private readonly relay: Relay,
    private readonly observer: Observer,
  ) {}

  /** A killed run is cut off from the API server, so it can neither undo anything nor release its lock. */
  async run(command: Command): Promise<{ result: Result; writes: Write[] }> {
    const { relay } = this;
    const { stop } = command;
    const signal = new AbortController();
    const inFlight: Promise<Write>[] = [];
    let [wrote, counted] = [false, 0];
    const isStopped = () => stop !== undefined && counted >= stop.afterWrites;
    relay.log.length = 0;
    relay.handle = async (exchange) => {
      if (stop?.signal === 'SIGKILL' && isStopped()) {
        exchange.answer(403, { kind: 'Status', message: 'The run was killed.' });
        return;
      }
      if (!exchange.writes) return exchange.forward();
      const forwarded = this.observer.witness(exchange).finally(() => exchange.forward());
      inFlight.push(forwarded);
      // A failure to read is thrown once the run has ended.
      forwarded.catch(() => undefined);
      if (exchange.path.includes('/leases')) return;
      wrote = true;
      if (!exchange.path.includes(`/${stop?.to ?? ''}`) || ++counted !== stop?.afterWrites) return;
      await forwarded;
      signal.abort();
    };
    const { ok, errors, objects } = await this.call(command, signal.signal).catch((error: unknown) => {
      const reason = error instanceof UsageError ? 'Usage' : 'InternalError';
      // With --reuse-config, the library throws its refusal.
      const { problems = [{ reason, message: String(error) }] } = error as { problems?: Result['errors'] };
      return { ok: false, errors: problems, objects: [] };
    });
    const writes = await Promise.all(inFlight);
    const outcome = isStopped() ? 'stopped' : ok ? 'done' : wrote ? 'failed' : 'refused';
    return { result: { outcome, errors, objects }, writes };
  }

  /** What `tasd config get` prints. */
  async storedConfig(
    component?: string,
  ): Promise<{ file?: Settings; problems: string[]; disagree: boolean }> {
    this.relay.handle = (exchange) => exchange.forward();
    const { config, warnings, errors } = await getConfig({
      component,
      env: { KUBECONFIG: this.relay.kubeconfig },
    });
    return {
      file: config,
      problems: [...errors.map(({ message }) => message), ...warnings],
      disagree: errors.some(({ reason }) => reason === 'ConfigsDisagree'),
    };
  }

  /** Each function gets only the options that it documents. */
  private call(command: Command, signal: AbortSignal): Promise<ChangeReport> {
    const { verb, pools, file, flags = {}, revision, deleteData, dryRun } = command;
    const { reuseConfig, resetConfig, takeOwnership, orphan } = command;
    const config: Settings = merge(structuredClone({ ...(file && HEADER), ...file, ...PACE }), flags);
    const common = { config, signal, deleteData, dryRun, env: { KUBECONFIG: this.relay.kubeconfig } };
    const scope = { components: command.components as ComponentWord[] | undefined, pools };
    if (verb === 'rollback') return rollback(given({ ...common, revision }));
    if (verb === 'remove') return remove(given({ ...common, ...scope, orphan }));
    return deploy(given({ ...common, ...scope, reuseConfig, resetConfig, takeOwnership }));
  }
}
