import { partition, pick } from 'es-toolkit';
import { usageError } from '../base/errors.js';
import { asProblem, warning, type Finding, type Problem } from '../base/finding.js';
import { blankExamination, validateCluster } from '../deployment/validation.js';
import { checkKubelets, fixesFor, type Fix } from '../health/checks/validation.js';
import { readWholeSnapshot, type Examination, type From } from '../health/snapshot/file.js';
import { nodeChooser } from '../kube/node-selection.js';
import { isWorker } from '../kube/nodes.js';
import type { Node, Workload } from '../kube/types.js';
import { readKubeletFiles } from '../kubelet/files.js';
import { kubeletsOf, NO_KUBELETS, type Kubelets } from '../kubelet/sources.js';
import { checkKubeletFile } from '../kubelet/startup.js';
import { offlineFacts } from '../platform/facts.js';
import { draftObjects } from '../stack/build.js';
import { withDependencies } from '../stack/selection.js';
import { nodePools, nodesInPools, settingsOn } from '../stack/updaters/pools.js';
import { reportOfSnapshot } from './offline.js';
import type { StackRequest } from './request.js';
import { inCluster, OFFLINE, type Report } from './session.js';

export interface ValidateChoice {
  /** Check the nodes with these labels, and not all workers. */
  readonly selector?: string;
  /** Check the nodes of these pools. */
  readonly pools?: readonly string[];
  /** A file from `snapshot`, to read in place of the cluster. */
  readonly from?: From;
  /** Check the kubelet settings in this file or folder, and no cluster. Later paths are drop-ins. */
  readonly kubeletConfig?: string | readonly string[];
}

export interface ValidationResult extends Problem {
  /** Empty for the cluster as a whole, and for a file. */
  readonly node: string;
  readonly area: 'kubelet' | 'cluster';
  readonly component: string;
  readonly setting: string;
  readonly expected: string;
  readonly detected: string;
}

export interface ValidateReport {
  /** Whether all was checked, and no error was found. */
  readonly ok: boolean;
  /** The same as `ok`, under the predecessor's name. */
  readonly success: boolean;
  /** False if something could not be checked, such as a node that did not answer. */
  readonly complete: boolean;
  readonly context: string;
  /** How many kubelets were checked. */
  readonly checked: number;
  readonly errors: readonly ValidationResult[];
  readonly warnings: readonly ValidationResult[];
  readonly fixes: readonly Fix[];
  /** The tool that applied the stack from a render, if one did. */
  readonly managedBy?: string;
}

/** A finding in the predecessor's shape. */
function resultOf(finding: Finding, wanted = 'nothing that blocks a deploy'): ValidationResult {
  const { node = '', subject = 'deploy', message, reason } = finding;
  const { name = '', expected = wanted, detected = message } = finding.setting ?? {};
  const area = node || /^(Kubelet|UnknownGate|DuplicateKey|Platform)/.test(reason) ? 'kubelet' : 'cluster';
  return { node, area, component: subject, setting: name, expected, detected, ...asProblem(finding) };
}

/** What a validation found, from whichever source. */
interface Checked {
  readonly report: Report;
  readonly checked: number;
  readonly findings: readonly Finding[];
  readonly unread: Kubelets['unread'];
  readonly fixes: readonly Fix[];
}

type Seen = Awaited<ReturnType<typeof validateCluster>>;

function chooserOf({ spec }: StackRequest, choice: ValidateChoice) {
  const choose = nodeChooser(choice);
  return (fleet: readonly Node[], meant: readonly Node[], updaters: readonly Workload[]) => {
    if (choice.pools) return choose(nodesInPools(fleet, nodePools(spec, updaters), choice.pools));
    // A selector that matches nothing is a finding of the deploy's, and no failure to check.
    return choice.selector === undefined && fleet.some(isWorker)
      ? meant
      : choose(fleet, (node) => meant.includes(node));
  };
}

function checkNodes(
  { spec }: StackRequest,
  report: Report,
  { distribution, findings }: Examination,
  { nodes, kubelets, updaters }: Seen,
): Checked {
  const [pools, byName] = [
    nodePools(spec, updaters),
    new Map(nodes.map((node) => [node.metadata.name, node])),
  ];
  const ofKubelets = checkKubelets(nodes, kubelets);
  const [ofNodes, ofCluster] = partition(findings, ({ node }) => node !== undefined);
  return {
    report,
    checked: kubelets.configs.size,
    findings: [...ofKubelets, ...ofNodes.filter(({ node = '' }) => byName.has(node)), ...ofCluster],
    unread: kubelets.unread,
    fixes: fixesFor(ofKubelets, (node) => settingsOn(byName.get(node), pools, spec), distribution),
  };
}

async function checkCluster(
  request: StackRequest,
  choice: ValidateChoice,
  deploys: boolean,
): Promise<Checked> {
  const { spec, named, onEvent } = request;
  const [choose, found] = [chooserOf(request, choice), blankExamination(request)];
  let seen: Seen = { nodes: [], kubelets: NO_KUBELETS, updaters: [] };
  draftObjects(spec, withDependencies(named, spec, false));
  // Its warnings are part of the report.
  const report = await inCluster(
    { ...request, onEvent: (event) => event.type !== 'warning' && onEvent?.(event) },
    async (session) => {
      seen = await validateCluster(session, request, found, { choose, deploys });
    },
  );
  return checkNodes(request, report, found, seen);
}

async function checkSnapshot(request: StackRequest, choice: ValidateChoice, from: From): Promise<Checked> {
  const snapshot = await readWholeSnapshot(from);
  const { examination, updaters } = snapshot;
  const meant = new Set(examination.meant);
  const nodes = chooserOf(request, choice)(
    snapshot.nodes,
    snapshot.nodes.filter(({ metadata }) => meant.has(metadata.name)),
    updaters,
  );
  const report = { ...reportOfSnapshot(snapshot, request), ...pick(examination, ['warnings', 'errors']) };
  return checkNodes(request, report, examination, {
    nodes,
    kubelets: kubeletsOf(snapshot.kubelets, nodes),
    updaters,
  });
}

async function checkFiles({ spec }: StackRequest, paths: readonly string[]): Promise<Checked> {
  const files = await readKubeletFiles(paths);
  const { platform, distribution } = offlineFacts(spec);
  const findings = files.flatMap((file) =>
    checkKubeletFile(file, spec.cluster.platform ? platform.minor : undefined).map((finding) => ({
      ...finding,
      node: files.length > 1 ? file.place : undefined,
    })),
  );
  const fixes = fixesFor(
    findings,
    () => spec,
    spec.cluster.distribution ?? files[0]?.format?.distribution ?? distribution,
  );
  return { report: OFFLINE, checked: files.length, findings, unread: [], fixes };
}

/**
 * Checks the server's version, the workers' kubelets, and what would block a deploy. If it `deploys` next, it warns
 * of the nodes that the deploy reaches and the selector leaves out.
 */
export async function runValidate(
  request: StackRequest,
  choice: ValidateChoice,
  deploys = false,
): Promise<ValidateReport> {
  const { kubeletConfig, from } = choice;
  if (kubeletConfig !== undefined && from !== undefined)
    throw usageError('--kubelet-config and --from both name what to check.', 'Keep one.');
  const { report, checked, findings, unread, fixes } = await (kubeletConfig !== undefined
    ? checkFiles(request, [kubeletConfig].flat())
    : from === undefined
      ? checkCluster(request, choice, deploys)
      : checkSnapshot(request, choice, from));
  const unchecked = [
    ...report.errors.map((each) =>
      resultOf({ ...each, severity: 'error', subject: 'validation' }, 'a cluster that can be checked'),
    ),
    ...unread.flatMap(({ nodes, ...cause }) =>
      nodes.map((node) =>
        resultOf({ ...cause, node, subject: 'configz' }, 'a readable kubelet configuration'),
      ),
    ),
  ];
  const found = [...findings, ...report.warnings.map((text) => warning('Warning', text, ''))];
  const results = (severity: string) =>
    found.filter((each) => each.severity === severity).map((each) => resultOf(each));
  const errors = [...unchecked, ...results('error')];
  const { context, managedBy } = report;
  return {
    ok: errors.length === 0,
    success: errors.length === 0,
    complete: unchecked.length === 0,
    context,
    checked,
    errors,
    warnings: results('warning'),
    fixes,
    managedBy,
  };
}
