import { difference, partition } from 'es-toolkit';
import { command } from '../../base/command.js';
import { all, failure, findingsOf, refuseIfAny, restate } from '../../base/errors.js';
import { errorsIn } from '../../base/finding.js';
import { portionOf } from '../../base/portion.js';
import { nameNodes } from '../../base/text.js';
import { deadline } from '../../base/time.js';
import { nodeChooser, type NodeSelection } from '../../kube/node-selection.js';
import { listNodes, namesOf } from '../../kube/nodes.js';
import type { WritingRun } from '../../kube/recorder.js';
import type { Node } from '../../kube/types.js';
import { fragmentFor } from '../../kubelet/findings.js';
import { type NodeFix, refuseHarmfulFixes } from '../../kubelet/preflight.js';
import { checkKubelet } from '../../kubelet/rules.js';
import { readKubelets, unreadFindings } from '../../kubelet/sources.js';
import { type Remedy, remedyFor } from '../../kubelet/steps.js';
import type { TargetPolicy } from '../../kubelet/target.js';
import { hasPools } from '../../stack/config/pools.js';
import type { Spec } from '../../stack/config/spec.js';
import { isInMaintenance } from '../../stack/maintenance.js';
import { detectPlatform } from '../../stack/platform/detect.js';
import { distributionOf } from '../../stack/platform/distribution.js';
import { noteManager } from '../../stack/rendered.js';
import { readInstalledPools } from '../../stack/updaters/installed-pools.js';
import {
  nodePools,
  nodesInPools,
  settingsOn,
  targetOn,
  withoutLeftAlone,
} from '../../stack/updaters/pools.js';
import { listUpdaters } from '../../stack/updaters/recognise.js';
import { type DrainOptions, drainPlanner } from './drain.js';
import { podName } from './eviction.js';
import { advance, type NodeProgress, type Phase, type Procedure } from './phases.js';
import { clearRecord, recordOf } from './record.js';
import { refuseFixesThatRejectPods } from './staying-pods.js';

export interface QueueOptions extends NodeSelection, DrainOptions {
  /** The shell command that reconfigures one node. */
  readonly exec?: string;
  /** A number of nodes, or a percentage of the selected ones. The default is 1. */
  readonly maxUnavailable?: string;
  readonly always?: boolean;
  readonly abort?: boolean;
  readonly dryRun?: boolean;
}

/**
 * What happened to one node. A `waiting` node also has the fields of `Remedy`, which say how to change its kubelet.
 * In a dry run, a `pending` node has `kubeletConfig`.
 */
export interface NodeResult extends Partial<Remedy> {
  readonly name: string;
  readonly phase: Phase;
  /** A `waiting` node waits for the user to change its kubelet. A `pending` node has not had its turn. */
  readonly outcome: 'completed' | 'skipped' | 'waiting' | 'pending' | 'failed' | 'aborted';
  /** The pods that were evicted, or would be. */
  readonly pods: readonly string[];
}

/** One run of `maintain`, and each node's result so far. */
export interface Maintenance extends WritingRun, Procedure {
  readonly choice: QueueOptions;
  readonly results: Map<string, NodeResult>;
}

function note(
  { results }: Maintenance,
  name: string,
  phase: Phase,
  outcome: NodeResult['outcome'],
  more = {},
) {
  results.set(name, { name, phase, outcome, pods: [], ...more });
}

/** The nodes that need work, with the unfinished nodes first. Nodes that need no work are reported as skipped. */
async function queueOf(
  run: Maintenance,
  chosen: readonly Node[],
  targetOf: (node: Node) => TargetPolicy,
): Promise<NodeProgress[]> {
  const fresh = chosen.filter((node) => !isInMaintenance(node));
  const kubelets = await readKubelets(run, fresh);
  refuseIfAny(
    unreadFindings(kubelets, (nodes) => `Nothing was changed, since the kubelet of ${nodes} cannot be read.`),
  );
  const fixes: NodeFix[] = [];
  const queue = [...chosen.filter(isInMaintenance), ...fresh].flatMap((node): NodeProgress[] => {
    const { name } = node.metadata;
    const [config, target] = [kubelets.configs.get(name), targetOf(node)];
    const errors = errorsIn(config ? checkKubelet(config, node.status?.capacity?.memory, target) : []);
    const { phase = 'New', fragment = fragmentFor(errors) } = recordOf(node) ?? {};
    const passes = phase === 'New' && errors.length === 0 && !run.choice.always;
    note(run, name, passes ? 'Completed' : phase, passes ? 'skipped' : 'pending');
    if (config && !passes) fixes.push({ node, config, fragment });
    return passes ? [] : [{ name, fragment, target, phase, evicted: [] }];
  });
  await all([refuseHarmfulFixes(run, fixes), refuseFixesThatRejectPods(run, fixes)]);
  return queue;
}

/**
 * Maintains nodes from the shared queue one by one. Several such lanes run at once, up to --max-unavailable.
 * A lane stops when its node waits for the user, or when any lane has failed.
 */
async function workLane(run: Maintenance, queue: NodeProgress[], remedy: (progress: NodeProgress) => Remedy) {
  for (let progress = queue.shift(); progress && run.recorder.ok; progress = queue.shift()) {
    const { name } = progress;
    try {
      await advance(run, progress, run);
    } catch (error) {
      const cordoned = progress.phase !== 'New' && findingsOf(error)[0]?.reason !== 'NoSuchNode';
      const onward = ` ${name} stays cordoned in ${progress.phase}: run the command again to go on, or "${command`tasd maintain ${name} --abort`}" to give it back.`;
      run.recorder.fail(restate(error, ({ hint }) => ({ hint: cordoned ? hint + onward : hint })));
      note(run, name, progress.phase, 'failed', { pods: progress.evicted });
      return;
    }
    const waits = progress.phase !== 'Completed';
    const more = { pods: progress.evicted, ...(waits ? remedy(progress) : {}) };
    note(run, name, progress.phase, waits ? 'waiting' : 'completed', more);
    if (waits) return;
  }
}

async function abort(run: Maintenance, node: Node): Promise<void> {
  const record = recordOf(node);
  if (record && !run.choice.dryRun) await clearRecord(run.api, node.metadata.name, record);
  note(run, node.metadata.name, record?.phase ?? 'New', record ? 'aborted' : 'skipped');
}

async function preview(run: Maintenance, queue: readonly NodeProgress[]): Promise<void> {
  const draining = queue.filter(
    ({ phase }) => phase !== 'Verifying' && (phase !== 'Reconfiguring' || run.exec !== undefined),
  );
  const planFor = await drainPlanner(
    run.api,
    draining.map(({ name }) => name),
    run,
  );
  for (const progress of queue) {
    const { name, phase, fragment } = progress;
    const pods = draining.includes(progress) ? planFor(name).pods.map(podName) : [];
    // A node in Verifying already has its new kubelet settings, so there are none to show.
    note(run, name, phase, 'pending', { pods, kubeletConfig: phase === 'Verifying' ? {} : fragment });
  }
  const problems = draining.flatMap(({ name }) => planFor(name).problems);
  refuseIfAny(problems);
}

export async function maintainNodes(run: Maintenance, spec: Spec): Promise<unknown> {
  const { choice } = run;
  const reading = { ...run, api: run.api.until(deadline(run.timeout)) };
  const listing = listUpdaters(reading.api);
  const [nodes, platform, updaters, records] = await all([
    listNodes(reading.api),
    detectPlatform(reading.api),
    listing,
    hasPools(spec) ? [] : readInstalledPools(reading.api, listing),
  ]);
  const pools = nodePools(spec, records);
  noteManager(run.recorder, updaters);
  const named = nodeChooser(choice, { poolMayBeEmpty: true })(nodesInPools(nodes, pools, choice.pools));
  if (choice.abort) return all(named.map((node) => abort(reading, node)));
  // Work that an earlier run began is finished even if the node's pool has `updater: none` by now.
  // Otherwise the node would stay cordoned.
  const [begun, fresh] = partition(named, isInMaintenance);
  const chosen = [...begun, ...withoutLeftAlone(fresh, pools, run.recorder.info)];
  for (const { metadata } of difference(named, chosen)) note(run, metadata.name, 'New', 'skipped');
  const queue = await queueOf(reading, chosen, (node) => targetOn(node, pools, spec.kubelet));

  // Nodes that another run left cordoned are unavailable too.
  const others = namesOf(nodes.filter((node) => isInMaintenance(node) && !chosen.includes(node)));
  const allowed = Math.max(1, portionOf(choice.maxUnavailable ?? '1', chosen.length, Math.floor));
  if (allowed <= others.length && queue.some(({ phase }) => phase === 'New')) {
    const message = `The maintenance of ${nameNodes(others)} is unfinished, which uses up --max-unavailable.`;
    throw failure('TooManyUnavailable', message, 'Finish or --abort that first, or raise --max-unavailable.');
  }
  if (choice.dryRun) return preview(reading, queue);
  const distribution = distributionOf(spec, platform, nodes);
  const remedy = ({ name, fragment }: NodeProgress) =>
    remedyFor(
      fragment,
      settingsOn(
        nodes.find(({ metadata }) => metadata.name === name),
        pools,
        spec,
      ),
      distribution,
      true,
    );
  const lanes = Math.min(Math.max(1, allowed - others.length), queue.length);
  return Promise.all(Array.from({ length: lanes }, () => workLane(run, queue, remedy)));
}
