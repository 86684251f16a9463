import { setMaxListeners } from 'node:events';
import { omit } from 'es-toolkit';
import pLimit from 'p-limit';
import { restate, usageError } from '../base/errors.js';
import { deadline } from '../base/time.js';
import { type FleetCluster, fleetOfContexts, readFleetFile } from '../config/fleet.js';
import { accessIn, type Layers } from '../config/load.js';
import type { Turns } from '../kube/auth/credentials.js';
import { targetLoader } from '../kube/auth/target.js';
import { Connection } from '../kube/client/connection.js';
import type { ChangeReport } from './change-report.js';
import { checkDistinct, type Identity, readIdentity } from './fleet-identity.js';
import type { Controls } from './request.js';

export interface FleetChoice {
  /** Contexts of the kubeconfig. */
  readonly contexts?: readonly string[];
  /** The path of a fleet file. */
  readonly fleet?: string;
  /** How many clusters at a time. The default is 8. */
  readonly parallel?: number;
}

/** A cluster with its settings, and the one connection that its plan and its run share. */
export interface FleetMember {
  readonly name: string;
  readonly wave: number;
  readonly layers: Layers;
  readonly connection: Connection;
}

export interface Fleet {
  readonly members: readonly FleetMember[];
  readonly parallel: number;
  readonly signal?: AbortSignal;
}

/** What a cluster's report has besides the keys of a single run's. */
export interface InFleet {
  readonly name: string;
  readonly wave: number;
  /** `done` is a run whose report is `ok`. */
  readonly outcome: 'done' | 'failed' | 'skipped';
}

export interface FleetReport<R> {
  readonly ok: boolean;
  /** Those that concern the fleet as a whole. */
  readonly warnings: readonly string[];
  readonly clusters: readonly (R & InFleet)[];
}

/**
 * What a command does on a fleet. One that `changes` clusters plans on all of them first, and then goes wave by wave.
 * The others visit every cluster once. A terminal shows the results of one that `lists`, and only the faults of one that `checks`.
 */
export type FleetRole = 'changes' | 'checks' | 'lists';

/** What to do on each cluster. */
export interface FleetWork<R extends { readonly ok: boolean }> {
  readonly role: FleetRole;
  readonly dryRun?: boolean;
  /** While `planning`, it must write nothing. */
  readonly run: (member: FleetMember, planning: boolean) => Promise<R>;
  readonly warn: (message: string) => void;
}

/** A cluster's last result. That of a skipped one is its plan, if it had come to that. */
export type FleetResult<R> = { readonly member: FleetMember; readonly ran?: boolean } & (
  | { readonly outcome: 'done' | 'failed'; readonly result: R }
  | { readonly outcome: 'skipped'; readonly result?: R }
);

const PARALLEL = 8;

/**
 * Reads every cluster's config and finds its context, so that a mistake in any shows before one is contacted.
 * `layersOver` puts the caller's own settings over a cluster's files.
 */
export async function openFleet(
  { contexts, fleet, parallel = PARALLEL }: FleetChoice,
  layersOver: (files: readonly string[]) => Promise<Layers>,
  { signal, env = process.env, kubeConfig }: Controls,
  aroundLogin = <T>(login: () => Promise<T>) => login(),
): Promise<Fleet> {
  if (contexts && fleet !== undefined)
    throw usageError('--contexts and --fleet both name the clusters.', 'Keep one.');
  if (!Number.isInteger(parallel) || parallel < 1)
    throw usageError(`--parallel cannot be ${parallel}.`, 'Give 1 or more.');
  const clusters = fleet === undefined ? fleetOfContexts(contexts ?? []) : await readFleetFile(fleet);
  const [load, oneAtATime] = [targetLoader(env, kubeConfig), pLimit(1)];
  const open = async ({ name, wave, context, kubeconfig, config }: FleetCluster) => {
    const given = await layersOver(config);
    const own = Object.entries({ context, kubeconfig }).flatMap(([key, value]) =>
      value ? { origin: name, path: `cluster.${key}`, value } : [],
    );
    const layers = { ...given, overrides: [...given.overrides, ...own] };
    const { cluster, wait } = accessIn(layers);
    const hint = `The credential plugin of ${name} did not end. Run it by hand to see why.`;
    const inTurn: Turns = (login) =>
      oneAtATime(() => aroundLogin(() => login(deadline(wait.timeout, hint)))).catch((error: unknown) => {
        // Restated, a timeout is not put down to the API server.
        throw restate(error, () => ({}));
      });
    return {
      name,
      wave,
      layers,
      connection: new Connection(await load(cluster), env, undefined, inTurn),
    };
  };
  if (signal) setMaxListeners(0, signal);
  return { members: await Promise.all(clusters.map(open)), parallel, signal };
}

/** The next wave starts only once this one is ready, so it waits whatever its config says. */
function waiting(member: FleetMember): FleetMember {
  const overrides = [...member.layers.overrides, { origin: 'wave', path: 'wait.enabled', value: true }];
  return { ...member, layers: { ...member.layers, overrides } };
}

/** Reads a cluster's identity beside its first visit, so that this costs no round trip. A failed visit gives none. */
async function identify(
  { name, connection, layers }: FleetMember,
  visit: Promise<{ readonly ok: boolean }>,
  signal: AbortSignal | undefined,
): Promise<Identity | undefined> {
  const ended = new AbortController();
  const bounds = [ended.signal, deadline(accessIn(layers).wait.timeout), ...(signal ? [signal] : [])];
  const identity = readIdentity(name, connection, AbortSignal.any(bounds));
  try {
    return (await visit).ok ? await identity : undefined;
  } finally {
    ended.abort();
  }
}

/**
 * Reads go to every cluster. Changes are planned on all first, and then made wave by wave until one fails.
 * It closes the fleet's connections.
 */
export async function runFleet<R extends { readonly ok: boolean }>(
  { members, parallel, signal }: Fleet,
  { role, dryRun, run, warn }: FleetWork<R>,
): Promise<FleetResult<R>[]> {
  const writes = role === 'changes' && !dryRun;
  const results = members.map((member): FleetResult<R> => ({ member, outcome: 'skipped' }));
  const hasFailed = () => results.some(({ outcome }) => outcome === 'failed');
  const lastWave = Math.max(...members.map(({ wave }) => wave));
  const visit = async (member: FleetMember, index: number, planning: boolean) => {
    const result = await run(writes && member.wave < lastWave ? waiting(member) : member, planning);
    const success = planning ? 'skipped' : 'done';
    results[index] = { member, result, ran: !planning, outcome: result.ok ? success : 'failed' };
    return result;
  };
  const forEach = <T>(
    isDue: (member: FleetMember) => boolean,
    work: (member: FleetMember, index: number) => Promise<T>,
  ) =>
    pLimit(parallel).map(members, async (member, index) => {
      if (signal?.aborted || !isDue(member)) return undefined;
      // Its deadline begins only once it has had its turn to log in.
      await member.connection.logIn(signal);
      return work(member, index);
    });
  const carryOut = (member: FleetMember, index: number) => visit(member, index, false);
  try {
    if (role !== 'changes') await forEach(() => true, carryOut);
    else {
      const identities = await forEach(
        () => true,
        (member, index) => identify(member, visit(member, index, writes), signal),
      );
      if (!signal?.aborted) checkDistinct(identities.filter((each) => each !== undefined)).forEach(warn);
      for (const wave of writes ? new Set(members.map((member) => member.wave)) : [])
        await forEach((member) => member.wave === wave && !hasFailed(), carryOut);
    }
  } finally {
    for (const { connection } of members) connection.close();
  }
  return results;
}

/** A cluster's entry in the fleet's report. Of a plan that was not carried out, every object counts as skipped. */
export function entryOf<R extends object>(
  { member, outcome, ran }: FleetResult<unknown>,
  report: R,
): R & InFleet {
  const { objects } = report as Partial<ChangeReport>;
  const undone = objects?.map(({ action, ...object }) => ({
    ...omit(object, ['diff', 'reason']),
    action: action === 'failed' ? action : 'skipped',
  }));
  const { name, wave, connection } = member;
  return {
    ...report,
    ...(objects && !ran ? { objects: undone } : {}),
    ok: outcome === 'done',
    context: connection.target.context,
    name,
    wave,
    outcome,
  };
}
