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
import { kubeletsOf, unreadFindings } from '../kubelet/sources.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { names, onOff, type Options, paths, SHARED } from '../stack/command/options.js';
import { type Request, requestOf } from '../stack/command/request.js';
import { inCluster, type Report, reportOf } from '../stack/command/session.js';
import { noteManager } from '../stack/rendered.js';
import { readWholeSnapshot, type SnapshotPaths } from '../stack/snapshot/file.js';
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

export interface StatusOptions extends Options {
  /** Check only these pools, and the objects that all pools share. */
  readonly pools?: readonly string[];
  /** Ask no kubelet. This skips the check that each published policy is the one that the kubelet runs with. */
  readonly skipKubelets?: boolean;
  /** A file from `snapshot`, to read in place of the cluster. */
  readonly from?: SnapshotPaths;
}

export const STATUS_OPTIONS = optionsSchema<StatusOptions>('status')({
  ...SHARED,
  pools: names,
  skipKubelets: onOff,
  from: paths,
});

type StatusResult = Pick<StatusReport, 'components' | 'findings'>;

const EMPTY_RESULT: StatusResult = { components: [], findings: [] };

/**
 * The nodes whose kubelets are asked for their settings. A worker without a NodeResourceTopology is included, since its
 * kubelet may align pods while the scheduler checks nothing there.
 */
function askedIn(snapshot: StackSnapshot, { skipKubelets }: StatusOptions): Node[] {
  if (skipKubelets || snapshot.installed.length === 0) return [];
  const matters = (node: Node) =>
    snapshot.topologies.has(node.metadata.name) || (snapshot.updaters.length > 0 && isWorker(node));
  return snapshot.nodes.filter((node) => matters(node) && isTrue(node, 'Ready'));
}

function judge(recorder: Recorder, whole: StackSnapshot, options: StatusOptions): StatusResult {
  const snapshot = withPools(whole, options.pools);
  const asked = askedIn(snapshot, options);
  const kubelets = kubeletsOf(snapshot.kubelets, asked);
  const { components, findings } = checkStack({ ...snapshot, kubelets });
  noteManager(recorder, objectsIn(snapshot.installed));
  const [published, others] = partition(asked, ({ metadata }) => snapshot.topologies.has(metadata.name));
  for (const { message } of unreadFindings(
    kubeletsOf(kubelets, others),
    (nodes) => `Not checked: whether the kubelet of ${nodes} aligns pods.`,
  ))
    recorder.info(message);
  for (const cause of unreadFindings(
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

function statusReport(report: Report, judged: StatusResult): StatusReport {
  return { ...report, ...judged, ok: report.ok && errorsIn(judged.findings).length === 0 };
}

/** Checks the cluster once, over a connection of its own. */
export async function checkOnce(request: Request, options: StatusOptions): Promise<StatusReport> {
  let judged = EMPTY_RESULT;
  const report = await inCluster(request, async (session) => {
    const snapshot = await snapshotStack(session, (partial) =>
      askedIn(withPools(partial, options.pools), options),
    );
    const cacheFindings = await checkCaches(
      session,
      withPools(snapshot, options.pools),
      request.options.wait.timeout,
    );
    judged = judge(session.recorder, { ...snapshot, cacheFindings }, options);
  });
  return statusReport(report, judged);
}

/**
 * Yields `first`, and then the result of a new check after each pause. `status --wait` and `serve` both use this.
 * They cannot use the engine's wait, which stays on one connection. Each check must connect anew, so that it notices
 * a server that is gone, a changed kubeconfig, or a new CRD.
 */
export async function* repeatChecks<T>(
  first: T,
  check: () => Promise<T>,
  pause: string,
  signal: AbortSignal,
): AsyncGenerator<T> {
  yield first;
  while (!signal.aborted) {
    await sleep(milliseconds(pause), signal).catch(() => undefined);
    yield await check();
  }
}

/** Whether waiting longer is of no use: the stack is healthy, or the user's rights or credentials are at fault. */
function isFinal({ ok, errors }: StatusReport): boolean {
  return ok || errors.some(({ reason }) => /^(Forbidden|Bad.*)$/.test(reason));
}

/** Checks until the stack is healthy. When the time is up, it returns the report of the last check that finished. */
async function awaitHealth(request: Request, options: StatusOptions): Promise<StatusReport> {
  const { signal, onEvent } = request;
  const { timeout, interval } = request.options.wait;
  const ended = AbortSignal.any([deadline(timeout), ...(signal ? [signal] : [])]);
  // Only the first check shows its notes and warnings, since each later one would repeat them.
  const onLater = (event: RunEvent) => event.type !== 'info' && event.type !== 'warning' && onEvent?.(event);
  const checkAgain = () => checkOnce({ ...request, signal: ended, onEvent: onLater }, options);
  let report = await checkOnce(request, options);
  for await (const next of repeatChecks(report, checkAgain, interval, ended)) {
    if (next.errors[0]?.reason !== 'Interrupted' || signal?.aborted) report = next;
    if (isFinal(report) || ended.aborted) break;
    const reasons = uniq([...report.errors, ...errorsIn(report.findings)].map(({ reason }) => reason));
    onEvent?.({ type: 'progress', subject: 'The stack', status: `not healthy (${nameSome(reasons, 3)})` });
  }
  onEvent?.({ type: 'progress', subject: 'The stack' });
  return report;
}

/** Says whether the installed stack works. With `wait.enabled` in the config, it waits until the stack is healthy. */
export async function status(options: StatusOptions = {}): Promise<StatusReport> {
  options = checkOptions(STATUS_OPTIONS, options);
  const request = requestOf(options);
  if (options.from === undefined)
    return request.options.wait.enabled ? awaitHealth(request, options) : checkOnce(request, options);
  const [snapshot, recorder] = [await readWholeSnapshot(options.from), new Recorder(request.onEvent)];
  const judged = withCluster(request.options, () => judge(recorder, snapshot, options));
  return statusReport(reportOf(recorder, snapshot.context), judged);
}
