// The pipeline's entry for `validate`. It observes and decides as a deploy does, but carries out no plan.

import { Failure, findingsOf, isExpected, LateUsageError } from '../base/errors.js';
import type { Finding } from '../base/finding.js';
import type { Api } from '../kube/client/api.js';
import type { Run } from '../kube/recorder.js';
import { decide } from './pipeline/decide.js';
import { observe } from './pipeline/observe.js';
import { readRecords, type Records } from './pipeline/observe/records.js';
import type { ChangeRequest } from './pipeline/request.js';

export type { Records };

/** Reads the platform, the nodes and the records of what is installed. */
export function readInstall(api: Api, request: ChangeRequest): Promise<Records> {
  return readRecords(api, request, 'validate');
}

/**
 * Returns what a deploy would refuse, advise and change. A refusal that a flag can lift becomes a warning. A refusal
 * without a subject means that the check could not be made, and is recorded as a failure of the run.
 */
export async function tryDeploy(session: Run, request: ChangeRequest, records: Records) {
  const stages = { purpose: 'validate', done: [] } as const;
  const { refusals, advice, stackChange } = await observe(session, request, records, stages)
    .then((state) => decide(request, state, stages))
    .catch((error: unknown) => {
      session.api.signal.throwIfAborted();
      if (!isExpected(error) || error instanceof LateUsageError) throw error;
      return { refusals: findingsOf(error), advice: [], stackChange: undefined };
    });
  const found = refusals.flatMap((refusal): Finding | never[] => {
    if (refusal.liftedBy) return { ...refusal, severity: 'warning' };
    if (!refusal.subject) session.recorder.fail(new Failure(refusal));
    return refusal.subject ? refusal : [];
  });
  return { findings: [...found, ...advice], changes: stackChange?.changeSet.changes ?? [] };
}
