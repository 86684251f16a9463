import { usageError } from '../../base/errors.js';
import type { ObjectResult } from '../../kube/recorder.js';
import type { Request } from '../../stack/command/request.js';
import { inCluster, type Report, type Session } from '../../stack/command/session.js';
import type { UndoReport } from './run.js';

export interface ChangeReport extends Report {
  /** What the run did to each object, in order, before any undo. */
  readonly objects: readonly ObjectResult[];
  /** How the undo went. It is present when a failed atomic deploy or canary was undone. */
  readonly rollback?: UndoReport;
}

/** Like `inCluster`, but for a run that changes objects or previews changes. The report lists the objects. */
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
