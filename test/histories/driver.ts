import { merge } from 'es-toolkit';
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
import { type Command, HEADER, type Result, type Settings } from './steps.js';

const TIMEOUT = '20s';

/** Runs commands through the library. It is the only part of the histories that knows tasd's code. */
export class Driver {
  constructor(private readonly relay: Relay) {}

  /** A killed run is cut off from the API server, so it can neither undo anything nor release its lock. */
  async run(command: Command): Promise<Result> {
    const { relay } = this;
    const { stop } = command;
    const signal = new AbortController();
    const inFlight: Promise<void>[] = [];
    let writes = 0;
    relay.log.length = 0;
    relay.handle = async (exchange) => {
      if (stop?.signal === 'SIGKILL' && writes >= stop.afterWrites) {
        exchange.answer(403, { kind: 'Status', message: 'The run was killed.' });
        return;
      }
      const forwarded = exchange.forward();
      if (!exchange.writes) return;
      inFlight.push(forwarded);
      if (exchange.path.includes('/leases') || ++writes !== stop?.afterWrites) return;
      await forwarded;
      signal.abort();
    };
    const { ok, errors, objects } = await this.call(command, signal.signal).catch((error: unknown) => {
      const reason = error instanceof UsageError ? 'Usage' : 'InternalError';
      // With --reuse-config, the library throws its refusal.
      const { problems = [{ reason, message: String(error) }] } = error as { problems?: Result['errors'] };
      return { ok: false, errors: problems, objects: [] };
    });
    await Promise.all(inFlight);
    const stopped = stop !== undefined && writes >= stop.afterWrites;
    return {
      outcome: stopped ? 'stopped' : ok ? 'done' : writes === 0 ? 'refused' : 'failed',
      errors,
      objects,
    };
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

  private call(command: Command, signal: AbortSignal): Promise<ChangeReport> {
    const {
      verb,
      components,
      pools,
      file,
      flags = {},
      revision,
      reuseConfig,
      resetConfig,
      deleteData,
      dryRun,
    } = command;
    const config = merge(
      structuredClone({ ...(file && HEADER), ...file, wait: { timeout: TIMEOUT } }),
      flags,
    );
    const common = {
      config: config as Settings,
      signal,
      deleteData,
      dryRun,
      env: { KUBECONFIG: this.relay.kubeconfig },
    };
    const scope = { components: components as ComponentWord[] | undefined, pools };
    if (verb === 'rollback') return rollback({ ...common, revision });
    if (verb === 'remove') return remove({ ...common, ...scope });
    return deploy({ ...common, ...scope, reuseConfig, resetConfig });
  }
}
