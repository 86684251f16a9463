import { asProblem, errorsIn, type Finding, type Problem } from '../base/finding.js';
import type { ComponentStatus } from '../health/checks/components.js';
import { checkStack } from '../health/checks/stack.js';
import { snapshotStack } from '../health/snapshot/stack.js';
import { requireAll } from '../kubelet/sources.js';
import type { Request } from './request.js';
import { inCluster, type Report } from './session.js';

/** `ok` means healthy. `errors` holds what could not be checked, and `findings` what is wrong. */
export interface StatusReport extends Report {
  readonly components: readonly ComponentStatus[];
  /** `node` is empty unless the finding concerns one node. */
  readonly findings: readonly (Problem & Pick<Finding, 'severity'> & { readonly node: string })[];
}

export interface StatusChoice {
  /** Only these pools, and what all share. */
  readonly pools?: readonly string[];
}

/** Says whether the installed stack works, and how to put right what does not. */
export async function runStatus(request: Request, { pools }: StatusChoice = {}): Promise<StatusReport> {
  let found: ReturnType<typeof checkStack> = { components: [], findings: [] };
  const report = await inCluster(request, async (session) => {
    const snapshot = await snapshotStack(session, request.spec, pools);
    found = checkStack(snapshot);
    if (snapshot) requireAll(snapshot.kubelets, (nodes) => `The policy of ${nodes} could not be checked.`);
  });
  const findings = found.findings.map((each) => ({
    severity: each.severity,
    node: each.node ?? '',
    ...asProblem(each),
  }));
  return { ...report, ...found, findings, ok: report.ok && errorsIn(findings).length === 0 };
}
