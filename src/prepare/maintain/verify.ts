import { command } from '../../base/command.js';
import { all, failure } from '../../base/errors.js';
import { errorsIn } from '../../base/finding.js';
import { replacePods } from '../../engine/execute/replace-pods.js';
import type { AskForRepair } from '../../engine/wait/repair.js';
import { awaitRollout } from '../../engine/wait/rollout.js';
import { waitFor } from '../../engine/wait/wait.js';
import { isAllowed } from '../../kube/client/errors.js';
import { NODE, POD, TOPOLOGY } from '../../kube/kinds.js';
import { describe, isTerminating, isTrue } from '../../kube/objects.js';
import { expectsPod, formatTaint, staysOn } from '../../kube/placement.js';
import { isPodOf, podsOf } from '../../kube/pods.js';
import type { Run, WritingRun } from '../../kube/recorder.js';
import type { Node, Pod, Workload } from '../../kube/types.js';
import type { KubeletConfig } from '../../kubelet/config.js';
import { disagreements } from '../../kubelet/published.js';
import { checkKubelet } from '../../kubelet/rules.js';
import { isKubeletUnreachable, readKubelet } from '../../kubelet/sources.js';
import type { TargetPolicy } from '../../kubelet/target.js';
import type { TopologyObject } from '../../numa/zones.js';
import { isInMaintenance } from '../../stack/maintenance.js';
import { listSchedulers } from '../../stack/schedulers/recognise.js';
import { targetIn } from '../../stack/updaters/installed-pools.js';
import { flagOf, listUpdaters } from '../../stack/updaters/recognise.js';
import { provokeWrites } from '../../stack/updaters/repairs.js';
import { awaitNodes } from '../../stack/updaters/rollout-rules.js';
import { type NodeRecord, writeRecord } from './record.js';
import { mayRestart, toRestartScheduler, toRestartUpdater } from './warrants.js';

export const nodeGone = (name: string) =>
  failure('NoSuchNode', `The node ${name} is gone.`, 'Run the command again.');

interface NodeWithKubelet {
  node: Node;
  kubelet: KubeletConfig;
}

/**
 * Waits until the node is Ready and its kubelet's settings have no errors, even if the node reboots or registers again.
 * It returns undefined if the node has lost its maintenance record, as happens when the Node is created anew.
 */
async function awaitKubelet(
  run: Run,
  name: string,
  target: TargetPolicy,
): Promise<NodeWithKubelet | undefined> {
  const { api } = run;
  const seen: Partial<NodeWithKubelet> = {};
  const obstacle = async (node: Node | undefined): Promise<string> => {
    seen.node = node;
    if (!node) return 'the node is not registered';
    if (!isInMaintenance(node)) return '';
    if (!isTrue(node, 'Ready')) return 'the node is NotReady';
    try {
      seen.kubelet = await readKubelet(api, name);
      return errorsIn(checkKubelet(seen.kubelet, node.status?.capacity?.memory, target))
        .map(({ message }) => message)
        .join(' ');
    } catch (error) {
      if (!isKubeletUnreachable(api, error)) throw error;
      return 'the kubelet does not answer';
    }
  };
  const hint = `Put the kubelet right by hand; "${command`tasd validate`}" shows how. The --exec command is not run again.`;
  await waitFor(run, `Node ${name}`, (informer) => {
    const current = informer.followOne<Node>({ ...NODE, name });
    return async () => {
      const status = await obstacle(current());
      return status ? { status, explain: () => ({ what: `${name} to pass: ${status}`, hint }) } : undefined;
    };
  }).catch((error: unknown) => {
    if (seen.node || !('node' in seen)) throw error;
    throw failure(
      'NoSuchNode',
      `The node ${name} was deleted and has not registered again, so its record and cordon are gone.`,
      'Run the command again for the other nodes. If this one comes back, it is skipped if its kubelet passes, and else starts anew.',
    );
  });
  return seen.node && isInMaintenance(seen.node) ? (seen as NodeWithKubelet) : undefined;
}

/**
 * Returns the updaters that can start a pod on the node. A taint can keep a new updater pod off while the old pod goes
 * on running. If that old pod publishes outdated settings, this waits until the taint is gone.
 */
async function awaitUpdaters(run: Run, { node, kubelet }: NodeWithKubelet): Promise<Workload[]> {
  const { name } = node.metadata;
  const meant = (await listUpdaters(run.api)).filter((each) => !isTerminating(each) && staysOn(each, node));
  let able = meant.filter((each) => expectsPod(each, node));
  if (able.length > 0 || meant.length === 0) return able;
  await waitFor(run, `Node ${name}`, (informer) => {
    const currentNode = informer.followOne<Node>({ ...NODE, name });
    const currentTopology = informer.followOne<TopologyObject>({ ...TOPOLOGY, name });
    return () => {
      const [now, topology] = [currentNode(), currentTopology()];
      if (!now) throw nodeGone(name);
      able = meant.filter((each) => expectsPod(each, now));
      if (able.length > 0 || !topology || errorsIn(disagreements(topology, now, kubelet)).length === 0)
        return;
      const status = `its taints keep a new updater pod off (${(now.spec?.taints ?? []).map(formatTaint).join(', ')})`;
      const what = `${name} to get a new NodeResourceTopology: ${status}`;
      const hint = 'Remove the taint that bars the updater, or deploy with a toleration for it.';
      return { status, explain: () => ({ what, hint }) };
    };
  });
  return able;
}

/** Replaces the updater's pod on the node, since an updater reads the kubelet's settings only when it starts. */
async function restartUpdater(
  run: WritingRun,
  updater: Workload,
  { node, kubelet }: NodeWithKubelet,
): Promise<void> {
  const { api } = run;
  const { name } = node.metadata;
  const fixed = [flagOf(updater, 'topology-manager-policy'), flagOf(updater, 'topology-manager-scope')];
  if (
    fixed.every(Boolean) &&
    fixed.join() !== [kubelet.topologyManagerPolicy, kubelet.topologyManagerScope].join()
  ) {
    const message = `${describe(updater)} is told to publish ${fixed.join('/')}, which is no longer true of ${name}.`;
    const hint = `Run "${command`tasd deploy --reuse-config`}", which reads the kubelets again, or correct its policy flags.`;
    throw failure('PolicyMismatch', message, hint);
  }
  const pods = await api.list<Pod>(POD, { ...podsOf(updater), fields: `spec.nodeName=${name}` });
  const own = pods.filter((pod) => isPodOf(pod, updater));
  const replace = (some: readonly Pod[]) =>
    replacePods(
      api,
      updater,
      some.map((pod) => toRestartUpdater(pod, node)),
    );
  await replace(own);
  const ask: AskForRepair = ({ action, pods: some }) =>
    isAllowed(action === 'replace' ? replace(some) : provokeWrites(api, updater, some));
  await awaitNodes(run, updater, { nodes: [name] }, { ask });
}

function awaitAgreement(run: Run, { node, kubelet }: NodeWithKubelet): Promise<void> {
  const { name } = node.metadata;
  return waitFor(run, `Node ${name}`, (informer) => {
    const current = informer.followOne<TopologyObject>({ ...TOPOLOGY, name });
    return () => {
      const topology = current();
      const faults = topology && errorsIn(disagreements(topology, node, kubelet));
      const status = faults?.map(({ message }) => message).join(' ') ?? 'there is none';
      const what = `a NodeResourceTopology that agrees with the kubelet of ${name}: ${status}`;
      const hint = "Read the log of the node's updater pod.";
      return status ? { status, explain: () => ({ what, hint }) } : undefined;
    };
  });
}

/**
 * Restarts the caching schedulers, which see neither a new policy nor a new NodeResourceTopology until they restart.
 */
export async function restartCachingSchedulers(run: WritingRun): Promise<void> {
  const { api, recorder } = run;
  for (const { deployment, settings } of await listSchedulers(api)) {
    if (!settings.caching) continue;
    if (!mayRestart(deployment)) {
      recorder.warn(
        `${describe(deployment)} caches topologies and is not tasd's. Restart it, or it keeps the old view of the nodes.`,
      );
      continue;
    }
    const spec = {
      template: {
        metadata: { annotations: { 'kubectl.kubernetes.io/restartedAt': new Date(api.now()).toISOString() } },
      },
    };
    const restarted = await api.patch(toRestartScheduler(deployment), { spec }, { anyVersion: true });
    // A scheduler without a ready pod is not waited for.
    // It has no stale cache, and it may need this very node to be uncordoned before it can start.
    if (deployment.status?.readyReplicas)
      await awaitRollout(run, restarted, { allowEmpty: true, maxUnready: '0' });
  }
}

/** Waits for the kubelet, restarts the node's updater, and waits until the NRT agrees with the kubelet. */
export async function verifyNode(
  run: WritingRun,
  name: string,
  record: NodeRecord,
  target: TargetPolicy,
): Promise<void> {
  // The node keeps the target from the start of its maintenance, even if the run that resumes it has another config.
  const aligned = await awaitKubelet(run, name, { ...target, ...targetIn(record.fragment) });
  if (!aligned) {
    await writeRecord(run.api, name, record);
    return verifyNode(run, name, record, target);
  }
  const updaters = await awaitUpdaters(run, aligned);
  if (updaters.length === 0) {
    run.recorder.info(`No updater can start on ${name}, so there is no NodeResourceTopology to wait for.`);
    return;
  }

  await all(updaters.map((updater) => restartUpdater(run, updater, aligned)));
  await awaitAgreement(run, aligned);
}
