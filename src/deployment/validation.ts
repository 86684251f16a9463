import { all, Failure, findingsOf, isExpected, LateUsageError } from '../base/errors.js';
import { UNKNOWN, valueOf, valueOr } from '../base/fact.js';
import type { Finding } from '../base/finding.js';
import { placementOf } from '../components/parts/pool.js';
import type { Component } from '../components/registry.js';
import { sitesOf } from '../config/pools.js';
import type { Change } from '../engine/plan/change.js';
import type { Run } from '../engine/recorder.js';
import {
  checkFixes,
  checkKubelets,
  checkPolicyFiles,
  checkVersion,
  nodesToCheck,
  uncheckedNodes,
} from '../health/checks/validation.js';
import type { Examination } from '../health/snapshot/file.js';
import { ifAllowed } from '../kube/client/errors.js';
import { namesOf } from '../kube/nodes.js';
import type { KubeObject } from '../kube/objects.js';
import type { Node, Workload } from '../kube/types.js';
import { type Kubelets, readKubelets } from '../kubelet/sources.js';
import { serverVersion } from '../platform/detect.js';
import { usesConfigz } from '../platform/distribution.js';
import { offlineFacts } from '../platform/facts.js';
import { listRendered, noteManager, renderedAs } from '../stack/rendered.js';
import { listPublished, policyFileOf } from '../stack/updaters/policy-file.js';
import { isUpdater } from '../stack/updaters/recognise.js';
import { decide } from './decide.js';
import { observe } from './observe.js';
import { readRecords, type Records } from './observe/records.js';
import type { ChangeRequest } from './request.js';

/** A refusal that a flag lifts is only a warning. A refusal without a subject means that the check could not be made. */
async function deployFindings(session: Run, request: ChangeRequest, records: Records) {
  const progress = { purpose: 'validate', done: [] } as const;
  const { refusals, advice, stackChange } = await observe(session, request, records, progress)
    .then((state) => decide(request, state, progress))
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

/** A pass must not seem to vouch for a file that nothing has been published from. */
function noteUnseenFiles({ recorder }: Run, changes: readonly Change[], mayList: boolean): void {
  for (const { manifest, live } of changes) {
    const file = policyFileOf(manifest);
    if (!file || (mayList && file === policyFileOf(live))) continue;
    recorder.info(
      `Not checked: that ${file}, which RTE reads, holds the kubelets' policy. --wait checks that it has one; with drop-ins or Kubespray, pass --kubelet-policy-source configz.`,
    );
  }
}

/** Which nodes to look at, and their kubelets if those have been read. */
interface NodeChoice {
  readonly choose: (
    fleet: readonly Node[],
    meant: readonly Node[],
    updaters: readonly Workload[],
  ) => readonly Node[];
  readonly kubelets?: Kubelets;
  /** A deploy follows, so another tool's stack is in its way. */
  readonly deploys?: boolean;
}

export function blankExamination({ spec }: ChangeRequest): Examination {
  return { distribution: offlineFacts(spec).distribution, meant: [], findings: [] };
}

/** The nodes of an updater that another tool manages, or else those that a deploy would reach. */
function meantNodes(
  { spec, pools }: ChangeRequest,
  { components }: Records,
  fleet: readonly Node[],
  rendered: readonly KubeObject[],
): Node[] {
  const placements = rendered.filter(isUpdater).map((each) => each.spec.template.spec);
  return nodesToCheck(
    placements.length > 0
      ? placements
      : components
          .filter(({ updater }) => updater)
          .flatMap((each) => sitesOf(spec, each, pools))
          .map(placementOf),
    fleet,
  );
}

/**
 * Reads what `validate` needs, and adds to `found` as it goes, so that a failure loses nothing.
 * A component that another tool applied from a render is not checked as a deploy.
 */
export async function validateCluster(
  run: Run,
  request: ChangeRequest,
  found: Examination,
  choice: NodeChoice,
): Promise<{ nodes: readonly Node[]; kubelets: Kubelets; updaters: readonly Workload[] }> {
  const { api, recorder } = run;
  const { spec, options } = request;
  const [whole, version, others] = await all([
    readRecords(api, request, 'validate'),
    serverVersion(api),
    listRendered(api),
  ]);
  const updaters = valueOr(whole.updaters, []);
  const rendered = choice.deploys || options.deploy.adopt ? [] : [...updaters, ...others].filter(renderedAs);
  noteManager(recorder, rendered);
  const isManaged = ({ name, updater }: Component) =>
    rendered.some((each) =>
      updater ? renderedAs(each)?.updater : name === 'api' || renderedAs(each)?.name === name,
    );
  const records = { ...whole, components: whole.components.filter((each) => !isManaged(each)) };
  const { distribution } = records.facts;
  found.distribution = distribution;
  found.findings.push(...checkVersion(version));

  const readNodes = async () => {
    const fleet = valueOf(records.facts.nodes);
    const meant = meantNodes(request, whole, fleet, rendered);
    found.meant = namesOf(meant);
    const nodes = choice.choose(fleet, meant, updaters);
    if (choice.deploys) found.findings.push(...uncheckedNodes(meant, nodes));
    const kubelets = choice.kubelets ?? (await readKubelets(run, nodes));
    found.findings.push(...(await checkFixes(api, nodes, kubelets, checkKubelets(nodes, kubelets))));
    return { nodes, kubelets };
  };
  const checkRest = async () => {
    const { findings = [], changes = [] } =
      records.components.length > 0 ? await deployFindings(run, request, records) : {};
    found.findings.push(...findings);
    return changes;
  };
  const mayReadFile = records.components.some(
    (each) =>
      each.updater?.policyVolume &&
      sitesOf(spec, each).some(({ shared }) => !usesConfigz(shared, distribution)),
  );
  const [{ nodes, kubelets }, changes, published] = await all([
    readNodes(),
    checkRest(),
    mayReadFile ? ifAllowed(listPublished(api)) : UNKNOWN,
  ]);
  if (published.known) found.findings.push(...checkPolicyFiles(changes, nodes, kubelets, published.value));
  noteUnseenFiles(run, changes, published.known);
  return { nodes, kubelets, updaters };
}
