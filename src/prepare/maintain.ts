import * as z from 'zod/mini';
import { refuseIfAny, usageError } from '../base/errors.js';
import { PORTION } from '../base/portion.js';
import { deadline, DURATION } from '../base/time.js';
import { checkPermissions, isAdmin } from '../engine/plan/permissions.js';
import { Lock, lockRef } from '../engine/state/lock.js';
import { nodeChooser } from '../kube/node-selection.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { atLeast, NODES, onOff, type Options, word } from '../stack/command/options.js';
import { requestOf } from '../stack/command/request.js';
import { inCluster, type Report, type Session } from '../stack/command/session.js';
import { MAINTAIN_NEEDS } from '../stack/rights.js';
import { maintainNodes, type NodeResult, type QueueOptions } from './maintain/queue.js';

export interface MaintainOptions extends Options, QueueOptions {}

export const MAINTAIN_OPTIONS = optionsSchema<MaintainOptions>('maintain')({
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
});

export interface MaintainReport extends Report {
  readonly nodes: readonly NodeResult[];
}

function refuseBadUsage(options: MaintainOptions): void {
  const { nodes = [], pools, maxUnavailable = '1', drainTimeout = '0', exec, abort } = options;
  if (nodes.length === 0 && options.selector === undefined && !pools)
    throw usageError('No node is named.', 'Name the nodes, or select them with -l or --pool.');
  if (!PORTION.test(maxUnavailable) || parseInt(maxUnavailable, 10) === 0)
    throw usageError(`--max-unavailable cannot be "${maxUnavailable}".`, 'Give 1 or more, or a percentage.');
  if (!DURATION.test(drainTimeout))
    throw usageError(
      `--drain-timeout cannot be "${drainTimeout}".`,
      'Write a duration like 15m, or 0 for none.',
    );
  if (abort && exec !== undefined) throw usageError('--abort runs no command.', 'Leave --exec out.');
}

/**
 * Drains nodes, reconfigures their kubelets, verifies them and puts them back into use.
 * Each Node records its progress, so a rerun from any machine resumes the work.
 */
export async function maintain(options: MaintainOptions): Promise<MaintainReport> {
  options = checkOptions(MAINTAIN_OPTIONS, options);
  const request = requestOf(options);
  refuseBadUsage(options);
  nodeChooser(options);
  const { timeout } = request.options.wait;
  const results = new Map<string, NodeResult>();
  const body = async ({ api, recorder }: Session) => {
    const starting = api.until(deadline(timeout));
    const lock = new Lock(starting, lockRef('tasd-maintain'), 'maintain');
    const uninterruptibleApi = () =>
      lock.guard(api.with({ signal: deadline('1m', 'Run the command again.') }));
    const procedure = {
      ...options,
      env: request.env ?? process.env,
      timeout,
      uninterruptibleApi,
      lock,
    };
    if (!options.dryRun && !(await isAdmin(starting)))
      refuseIfAny(await checkPermissions(starting, MAINTAIN_NEEDS));
    try {
      if (!options.dryRun) await lock.acquire(recorder);
      await maintainNodes(
        { ...procedure, api: lock.guard(api), recorder, choice: options, results },
        request.spec,
      );
    } finally {
      await lock.release(recorder);
    }
  };
  // Maintaining many nodes takes hours, so the timeout applies to each step and not to the whole run.
  return { ...(await inCluster(request, body, '0')), nodes: [...results.values()] };
}
