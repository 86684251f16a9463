import { compact, uniq } from 'es-toolkit';
import { all } from '../../base/errors.js';
import { UNKNOWN, valueOf, valueOr } from '../../base/fact.js';
import type { Change } from '../../engine/plan/change.js';
import { ownerOf } from '../../engine/state/ownership.js';
import { isInstalled } from '../../engine/state/recovery.js';
import { readInstall, type Records, tryDeploy } from '../../install/preflight.js';
import type { StackRequest } from '../../install/stack-request.js';
import { ifAllowed } from '../../kube/client/errors.js';
import { namesOf } from '../../kube/nodes.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import type { Node, Workload } from '../../kube/types.js';
import { serverVersion } from '../../kube/version.js';
import { type Kubelets, readKubelets } from '../../kubelet/sources.js';
import { placementOf } from '../../stack/components/parts/pool.js';
import { type Component, isUpdaterName } from '../../stack/components/registry.js';
import { hasPools, resolvePools } from '../../stack/config/pools.js';
import { offlineFacts } from '../../stack/platform/facts.js';
import { listRendered, noteManager, renderedAs } from '../../stack/rendered.js';
import type { Examination } from '../../stack/snapshot/file.js';
import { installedPoolsOf, requirePools } from '../../stack/updaters/installed-pools.js';
import { policyFileOf } from '../../stack/updaters/policy-sources.js';
import { isLeftAlone, type RecordedPool } from '../../stack/updaters/pool-record.js';
import { type NodePool, nodePools, targetOn, withoutLeftAlone } from '../../stack/updaters/pools.js';
import { listPublished } from '../../stack/updaters/published-policies.js';
import { barredNodes, judgeTaints } from '../../stack/updaters/unchecked-nodes.js';
import {
  checkFixes,
  checkKubelets,
  checkPublishedPolicies,
  checkVersion,
  nodesToCheck,
  uncheckedNodes,
} from './kubelets.js';

/** A pass must not seem to vouch for a file that nothing has been published from. */
function noteUnseenFiles(
  { recorder }: Run,
  changes: readonly Pick<Change, 'manifest' | 'live'>[],
  mayList: boolean,
): void {
  const unseen = changes.flatMap(({ manifest, live }) => {
    const file = policyFileOf(manifest);
    return file && !(mayList && file === policyFileOf(live)) ? file : [];
  });
  if (unseen.length > 0)
    recorder.info(
      `Not checked: that RTE finds the kubelets' policy in ${uniq(unseen).join(' and ')}. A deploy with --wait checks that. If the policy is in a drop-in, or Kubespray set it, pass --kubelet-policy-source configz.`,
    );
}

/** Which nodes to look at, and their kubelets if those have been read. */
interface NodeChoice {
  readonly choose: (
    fleet: readonly Node[],
    meant: readonly Node[],
    pools: readonly NodePool[],
  ) => readonly Node[];
  readonly kubelets?: Kubelets;
  /** A deploy follows, so another tool's stack is in its way. */
  readonly deploys?: boolean;
}

export function blankExamination({ spec }: StackRequest): Examination {
  return { distribution: offlineFacts(spec).distribution, meant: [], findings: [] };
}

/** Whether the run says anything of what is to be installed. */
function hasConfig({ provenance: { fromFile, basedOn, paths } }: StackRequest): boolean {
  return fromFile || !!basedOn || paths.some((path) => !/^(cluster|wait)\./.test(path));
}

/** What is taken as it is installed, and not checked as a deploy. */
interface Standing {
  readonly updaters: readonly Workload[];
  /** Whether the installed pools say which nodes to check. */
  readonly hasPools: boolean;
  readonly includes: (component: Component) => boolean;
}

/** That is what another tool applied from a render, and without a config also what tasd installed. */
function standingOf(
  request: StackRequest,
  records: Records,
  rendered: readonly KubeObject[],
  deploys = false,
): Standing {
  const followsInstalled = !deploys && !hasConfig(request);
  const inventories = followsInstalled ? compact([...records.inventories.values()]).filter(isInstalled) : [];
  const updaters = valueOr(records.updaters, []).filter(
    (each) => rendered.includes(each) || (followsInstalled && ownerOf(each)),
  );
  const names = [
    ...inventories.map(({ component }) => component),
    ...[...rendered, ...updaters].flatMap((each) => renderedAs(each)?.name ?? ownerOf(each) ?? []),
  ];
  return {
    updaters,
    hasPools: followsInstalled || updaters.length > 0,
    includes: ({ name, updater }) =>
      updater ? names.some(isUpdaterName) : names.includes(name) || (name === 'api' && names.length > 0),
  };
}

/** The nodes of the updaters that stand, or else those that a deploy would reach. */
function meantNodes(
  { spec, pools }: StackRequest,
  { components }: Records,
  fleet: readonly Node[],
  installed: readonly RecordedPool[],
): Node[] {
  const configured = components
    .filter(({ updater }) => updater)
    .flatMap((each) => resolvePools(spec, each, pools).map((site) => placementOf(site, each.image)));
  const placements = installed.flatMap((pool) => (isLeftAlone(pool) ? [] : pool.placement));
  return nodesToCheck(placements.length > 0 ? placements : configured, fleet);
}

/** Reads what `validate` needs, and adds to `found` as it goes, so that a failure loses nothing. */
export async function validateCluster(
  run: Run,
  request: StackRequest,
  found: Examination,
  choice: NodeChoice,
): Promise<{ nodes: readonly Node[]; kubelets: Kubelets; pools: readonly NodePool[] }> {
  const { api, recorder } = run;
  const { spec, options } = request;
  const [whole, version, others] = await all([
    readInstall(api, request),
    serverVersion(api),
    listRendered(api),
  ]);
  const updaters = valueOr(whole.updaters, []);
  const rendered = choice.deploys || options.deploy.adopt ? [] : [...updaters, ...others].filter(renderedAs);
  noteManager(recorder, rendered);
  const standing = standingOf(request, whole, rendered, choice.deploys);
  const records = { ...whole, components: whole.components.filter((each) => !standing.includes(each)) };
  const installed =
    (choice.deploys && whole.components.some(({ updater }) => updater)) || hasPools(spec)
      ? []
      : installedPoolsOf(
          requirePools(whole.poolRecord, whole.inventories.get('api')),
          updaters,
          whole.inventories.values(),
        );
  const pools = nodePools(spec, installed);
  const own = standing.updaters.filter(ownerOf);
  const { distribution } = records.facts;
  found.distribution = distribution;
  found.findings.push(...checkVersion(version));
  if (own.length > 0)
    recorder.info(
      'The installed pools and targets apply. To check a deploy as well, pass -f or --reuse-config.',
    );

  const readNodes = async () => {
    const fleet = valueOf(records.facts.nodes);
    const meant = meantNodes(request, whole, fleet, standing.hasPools ? installed : []);
    found.meant = namesOf(meant);
    const nodes = withoutLeftAlone(choice.choose(fleet, meant, pools), pools, recorder.info);
    if (choice.deploys) found.findings.push(...uncheckedNodes(meant, nodes));
    const kubelets = choice.kubelets ?? (await readKubelets(run, nodes));
    for (const updater of own)
      found.findings.push(...judgeTaints(updater, barredNodes(updater, nodes, updaters), kubelets.configs));
    const findings = checkKubelets(nodes, kubelets, (node) => targetOn(node, pools, spec.kubelet));
    found.findings.push(...(await checkFixes(api, nodes, kubelets, findings)));
    return { nodes, kubelets };
  };
  const checkRest = async () => {
    const { findings = [], changes = [] } =
      records.components.length > 0 ? await tryDeploy(run, request, records) : {};
    found.findings.push(...findings);
    return [...changes, ...own.map((live) => ({ manifest: live, live }))];
  };
  const [{ nodes, kubelets }, changes, published] = await all([
    readNodes(),
    checkRest(),
    updaters.length > 0 ? ifAllowed(listPublished(api)) : UNKNOWN,
  ]);
  if (published.known)
    found.findings.push(...checkPublishedPolicies(changes, nodes, kubelets, published.value));
  noteUnseenFiles(run, changes, published.known);
  return { nodes, kubelets, pools };
}
