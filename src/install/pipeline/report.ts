import { usageError } from '../../base/errors.js';
import type { ObjectResult } from '../../kube/recorder.js';
import type { Request } from '../../stack/command/request.js';
import { inCluster, type Report, type Session } from '../../stack/command/session.js';
import type { UndoReport } from './run.js';

export interface ChangeReport extends Report {
  /** What the run did, in order, before any rollback. */
  readonly objects: readonly ObjectResult[];
  /** Present when an atomic deploy or a canary was undone. */
  readonly rollback?: UndoReport;
}

/** Like `inCluster`, for a run that changes objects or says how it would. */
export async function reportChanges(
  request: Request,
  body: (session: Session) => Promise<UndoReport | undefined>,
): Promise<ChangeReport> {
  if (request.options.takeOwnership && !request.options.deploy.adopt)
    throw usageError('--take-ownership works only together with --adopt.', 'Add --adopt.');
  let changed: Pick<ChangeReport, 'objects' | 'rollback'> = { objects: [] };
  const report = await inCluster(request, async (session) => {
    const rollback = await body(session).finally(() => (changed = { objects: session.recorder.objects }));
    changed = { ...changed, rollback };
  });
  return { ...report, ...changed };
}
