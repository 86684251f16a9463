import { draftObjects, isFor } from '../stack/build.js';
import type { StackRequest } from '../stack/command/request.js';
import { withDependencies } from '../stack/selection.js';
import { type ChangeReport, reportChanges } from './pipeline/report.js';
import { previewChange, runChange } from './pipeline/run.js';

/** Makes the cluster match the spec, or for another purpose only says how it would. */
export function runDeploy(
  given: StackRequest,
  purpose: 'deploy' | 'dry run' | 'diff' = 'deploy',
): Promise<ChangeReport> {
  const { spec, named, pools } = given;
  const likely = draftObjects(spec, withDependencies(named, spec, false)).filter((object) =>
    isFor(pools, object),
  );
  const request = { ...given, likely };
  return reportChanges(request, (session) =>
    purpose === 'deploy' ? runChange(session, request) : previewChange(session, request, purpose),
  );
}
