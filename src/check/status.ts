import { partition, uniq } from 'es-toolkit';
import { withCluster } from '../base/command.js';
import { Failure } from '../base/errors.js';
import { asProblem, errorsIn, type Finding, type Problem } from '../base/finding.js';
import { nameSome } from '../base/text.js';
import { deadline, milliseconds, sleep } from '../base/time.js';
import { isWorker } from '../kube/nodes.js';
import { isTrue } from '../kube/objects.js';
import { Recorder, type RunEvent } from '../kube/recorder.js';
import type { Node } from '../kube/types.js';
import { kubeletsOf, unreadAs } from '../kubelet/sources.js';
import type { Request } from '../stack/command/request.js';
import { inCluster, type Report, reportOf } from '../stack/command/session.js';
import { noteManager } from '../stack/rendered.js';
import { type From, readWholeSnapshot } from '../stack/snapshot/file.js';
import { objectsIn, snapshotStack, type StackSnapshot } from '../stack/snapshot/stack.js';
import type { ComponentStatus } from './status/components.js';
import { withPools } from './status/narrow.js';
import { checkCaches } from './status/read-caches.js';
import { checkStack } from './status/stack.js';

/** `ok` means healthy. `errors` holds what could not be checked, and `findings` what is wrong. */
export interface StatusReport extends Report {
  readonly components: readonly ComponentStatus[];
  /** `node` is empty unless the finding concerns one node. */
  readonly findings: readonly (Problem & Pick<Finding, 'severity'> & { readonly node: string })[];
}

export interface StatusChoice {
  /** Only these pools, and what all share. */
  readonly pools?: readonly string[];
  /** Ask no kubelet, and so leave out whether the published policies are theirs. */
  readonly skipKubelets?: boolean;
  /** Check again until the stack is healthy, or `wait.timeout` has passed. A snapshot is checked once. */
  readonly wait?: boolean;
  /** A file from `snapshot`, to read in place of the cluster. */
  readonly from?: From;
}

/** A node without a NodeResourceTopology is asked too, since it may align pods that nothing checks. */
function askedIn(snapshot: StackSnapshot, { skipKubelets }: StatusChoice): Node[] {
  if (skipKubelets || snapshot.installed.length === 0) return [];
  const matters = (node: Node) =>
    snapshot.topologies.has(node.metadata.name) || (snapshot.updaters.length > 0 && isWorker(node));
  return snapshot.nodes.filter((node) => matters(node) && isTrue(node, 'Ready'));
}

function judge(
  recorder: Recorder,
  whole: StackSnapshot,
  choice: StatusChoice,
): Pick<StatusReport, 'components' | 'findings'> {
  const snapshot = withPools(whole, choice.pools);
  const asked = askedIn(snapshot, choice);
  const kubelets = kubeletsOf(snapshot.kubelets, asked);
  const { components, findings } = checkStack({ ...snapshot, kubelets });
  noteManager(recorder, objectsIn(snapshot.installed));
  const [published, others] = partition(asked, ({ metadata }) => snapshot.topologies.has(metadata.name));
  for (const { message } of unreadAs(
    kubeletsOf(kubelets, others),
    (nodes) => `Not checked: whether the kubelet of ${nodes} aligns pods.`,
  ))
    recorder.info(message);
  for (const cause of unreadAs(
    kubeletsOf(kubelets, published),
    (nodes) => `The policy of ${nodes} could not be checked.`,
  ))
    recorder.fail(new Failure({ ...cause, hint: `${cause.hint} --skip-kubelets leaves this check out.` }));
  return {
    components,
    findings: findings.map((each) => ({
      severity: each.severity,
      node: each.node ?? '',
      ...asProblem(each),
    })),
  };
}

async function checkOnce(request: Request, choice: StatusChoice): Promise<StatusReport> {
  let found: ReturnType<typeof judge> = { components: [], findings: [] };
  let report: Report;
  if (choice.from === undefined) {
    report = await inCluster(request, async (session) => {
      const snapshot = await snapshotStack(session, (partial) =>
        askedIn(withPools(partial, choice.pools), choice),
      );
      const chosen = withPools(snapshot, choice.pools);
      const cacheFindings = await checkCaches(session, chosen, request.options.wait.timeout);
      found = judge(session.recorder, { ...snapshot, cacheFindings }, choice);
    });
  } else {
    const [snapshot, recorder] = [await readWholeSnapshot(choice.from), new Recorder(request.onEvent)];
    found = withCluster(request.options, () => judge(recorder, snapshot, choice));
    report = reportOf(recorder, snapshot.context);
  }
  return { ...report, ...found, ok: report.ok && errorsIn(found.findings).length === 0 };
}

/** When its time is up, the last check that was made stands. */
async function awaitHealth(request: Request, choice: StatusChoice): Promise<StatusReport> {
  const { options, signal, onEvent } = request;
  const due = deadline(options.wait.timeout);
  const ended = AbortSignal.any([due, ...(signal ? [signal] : [])]);
  const onLater = (event: RunEvent) => event.type !== 'info' && event.type !== 'warning' && onEvent?.(event);
  let report = await checkOnce(request, choice);
  const isFinal = ({ ok, errors }: StatusReport) =>
    ok || errors.some(({ reason }) => /^(Forbidden|Bad.*)$/.test(reason));
  while (!isFinal(report) && !ended.aborted) {
    const reasons = uniq([...report.errors, ...errorsIn(report.findings)].map(({ reason }) => reason));
    onEvent?.({ type: 'progress', subject: 'The stack', status: `not healthy (${nameSome(reasons, 3)})` });
    await sleep(milliseconds(options.wait.interval), ended).catch(() => undefined);
    const next = await checkOnce({ ...request, signal: ended, onEvent: onLater }, choice);
    if (next.errors[0]?.reason !== 'Interrupted' || signal?.aborted) report = next;
  }
  onEvent?.({ type: 'progress', subject: 'The stack' });
  return report;
}

/** Says whether the installed stack works, and how to put right what does not. */
export function runStatus(request: Request, choice: StatusChoice = {}): Promise<StatusReport> {
  return choice.wait && choice.from === undefined ? awaitHealth(request, choice) : checkOnce(request, choice);
}
