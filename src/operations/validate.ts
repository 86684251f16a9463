import { all, Failure, findingsOf, isExpected, LateUsageError } from '../base/errors.js';
import { UNKNOWN, valueOf } from '../base/fact.js';
import { asProblem, type Finding, type Problem, warning } from '../base/finding.js';
import { sitesOf } from '../config/pools.js';
import type { Change } from '../engine/plan/change.js';
import {
  checkFixes,
  checkKubelets,
  checkPolicyFiles,
  checkVersion,
  type Fix,
  fixesFor,
  nodesToCheck,
  uncheckedNodes,
} from '../health/checks/validation.js';
import { ifAllowed } from '../kube/client/errors.js';
import { nodeChooser } from '../kube/node-selection.js';
import { isWorker } from '../kube/nodes.js';
import { readKubeletFiles } from '../kubelet/files.js';
import { readKubelets } from '../kubelet/sources.js';
import { checkKubeletFile } from '../kubelet/startup.js';
import { serverVersion } from '../platform/detect.js';
import { usesConfigz } from '../platform/distribution.js';
import { offlineFacts } from '../platform/facts.js';
import type { SharedSettings } from '../settings/shared.js';
import { checkOffline } from '../stack/build.js';
import { withDependencies } from '../stack/selection.js';
import { listPublished, policyFileOf } from '../stack/updaters/policy-file.js';
import { nodePools, settingsOn } from '../stack/updaters/pools.js';
import { assess } from './assess.js';
import type { StackRequest } from './request.js';
import { inCluster, OFFLINE, type Session } from './session.js';
import { type Ground, readGround, readStack } from './wanted.js';

export interface ValidateChoice {
  /** Check the nodes with these labels, and not all workers. */
  readonly selector?: string;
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
  readonly success: boolean;
  /** False if something could not be checked, such as a node that did not answer. */
  readonly complete: boolean;
  readonly context: string;
  /** How many kubelets were checked. */
  readonly checked: number;
  readonly errors: readonly ValidationResult[];
  readonly warnings: readonly ValidationResult[];
  readonly fixes: readonly Fix[];
}

/** A finding in the predecessor's shape. */
function resultOf(finding: Finding, wanted = 'nothing that blocks a deploy'): ValidationResult {
  const { node = '', subject = 'deploy', message, reason } = finding;
  const { name = '', expected = wanted, detected = message } = finding.setting ?? {};
  const area = node || /^(Kubelet|UnknownGate|DuplicateKey|Platform)/.test(reason) ? 'kubelet' : 'cluster';
  return { node, area, component: subject, setting: name, expected, detected, ...asProblem(finding) };
}

/** A refusal that a flag lifts is only a warning. One about no subject means that the check could not be made. */
async function checkDeploy(session: Session, request: StackRequest, ground: Ground) {
  const assessing = readStack(session, request, ground).then((stack) =>
    assess(session, request, ground, stack, 'dry run'),
  );
  const { refusals, advice, situation } = await assessing.catch((error: unknown) => {
    session.api.signal.throwIfAborted();
    if (!isExpected(error) || error instanceof LateUsageError) throw error;
    return { refusals: findingsOf(error), advice: [], situation: undefined };
  });
  const judged = refusals.flatMap((refusal): Finding | never[] => {
    if (refusal.liftedBy) return { ...refusal, severity: 'warning' };
    if (!refusal.subject) session.recorder.fail(new Failure(refusal));
    return refusal.subject ? refusal : [];
  });
  return { findings: [...judged, ...advice], changes: situation?.changeSet.changes ?? [] };
}

/** A pass must not seem to vouch for a file that nothing has been published from. */
function noteUnseenFiles({ recorder }: Session, changes: readonly Change[], mayList: boolean): void {
  for (const { manifest, live } of changes) {
    const file = policyFileOf(manifest);
    if (!file || (mayList && file === policyFileOf(live))) continue;
    recorder.info(
      `Not checked: that ${file}, which RTE reads, holds the kubelets' policy. --wait checks that it has one; with drop-ins or Kubespray, pass --kubelet-policy-source configz.`,
    );
  }
}

/**
 * Checks the server's version, the workers' kubelets, and what would block a deploy.
 * If it `deploys` next, it warns of the nodes that the deploy reaches and the selector leaves out.
 */
export async function runValidate(
  request: StackRequest,
  choice: ValidateChoice,
  deploys = false,
): Promise<ValidateReport> {
  const { spec, named, onEvent } = request;
  const choose = nodeChooser(choice);
  let [ofCluster, ofKubelets, unread]: [Finding[], Finding[], Finding[]] = [[], [], []];
  let { distribution } = offlineFacts(spec);
  let [report, checked] = [OFFLINE, 0];
  const settings = new Map<string, SharedSettings>();
  const checkCluster = async (session: Session) => {
    const [ground, version] = await all([readGround(session.api, request), serverVersion(session.api)]);
    ({ distribution } = ground.facts);
    ofCluster = checkVersion(version);
    const readAll = async () => {
      const fleet = valueOf(ground.facts.nodes);
      const meant = nodesToCheck(spec, ground.components, fleet, request.pools);
      const pools = nodePools(spec, []);
      for (const node of fleet) settings.set(node.metadata.name, settingsOn(node, pools, spec));
      // A selector that matches nothing is a finding of the deploy's, and no failure to check.
      const nodes =
        choice.selector === undefined && fleet.some(isWorker)
          ? meant
          : choose(request.pools ? meant : fleet, (node) => meant.includes(node));
      if (deploys) ofCluster.push(...uncheckedNodes(meant, nodes));
      const kubelets = await readKubelets(session, nodes);
      checked = kubelets.configs.size;
      ofKubelets = checkKubelets(nodes, kubelets);
      ofKubelets.push(...(await checkFixes(session.api, nodes, kubelets, ofKubelets)));
      unread = kubelets.unread.flatMap(({ nodes: names, ...cause }) =>
        names.map((node) => ({ ...cause, node })),
      );
      return { nodes, kubelets };
    };
    const mayReadFile = ground.components.some(
      (each) =>
        each.updater?.policyVolume &&
        sitesOf(spec, each).some(({ shared }) => !usesConfigz(shared, distribution)),
    );
    const [{ nodes, kubelets }, { changes }, published] = await all([
      readAll(),
      checkDeploy(session, request, ground).then((found) => {
        ofCluster.push(...found.findings);
        return found;
      }),
      mayReadFile ? ifAllowed(listPublished(session.api)) : UNKNOWN,
    ]);
    if (published.known) ofKubelets.push(...checkPolicyFiles(changes, nodes, kubelets, published.value));
    noteUnseenFiles(session, changes, published.known);
  };
  if (choice.kubeletConfig === undefined) {
    checkOffline(spec, withDependencies(named, spec, false));
    // Its warnings are part of the report.
    report = await inCluster(
      { ...request, onEvent: (event) => event.type !== 'warning' && onEvent?.(event) },
      checkCluster,
    );
  } else {
    const files = await readKubeletFiles([choice.kubeletConfig].flat());
    const minor = spec.cluster.platform ? offlineFacts(spec).platform.minor : undefined;
    ofKubelets = files.flatMap((file) =>
      checkKubeletFile(file, minor).map((finding) => ({
        ...finding,
        node: files.length > 1 ? file.place : undefined,
      })),
    );
    distribution = spec.cluster.distribution ?? files[0]?.format?.distribution ?? distribution;
    checked = files.length;
  }

  const failed = report.errors.map(
    (each) => ({ ...each, severity: 'error', subject: 'validation' }) as const,
  );
  const unchecked = [
    ...failed.map((each) => resultOf(each, 'a cluster that can be checked')),
    ...unread.map((each) => resultOf({ ...each, subject: 'configz' }, 'a readable kubelet configuration')),
  ];
  const found = [...ofKubelets, ...ofCluster, ...report.warnings.map((text) => warning('Warning', text, ''))];
  const results = (severity: string) =>
    found.filter((each) => each.severity === severity).map((each) => resultOf(each));
  const errors = [...unchecked, ...results('error')];
  return {
    success: errors.length === 0,
    complete: unchecked.length === 0,
    context: report.context,
    checked,
    errors,
    warnings: results('warning'),
    fixes: fixesFor(ofKubelets, (node) => settings.get(node) ?? spec, distribution),
  };
}
