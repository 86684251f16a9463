import { all, Failure, failure } from '../base/problem.js';
import type { Run } from '../engine/model.js';
import { ownerOf } from '../engine/state/ownership.js';
import { awaitRollout } from '../engine/wait/rollout.js';
import { disagreements } from '../health/checks/nodes.js';
import { hasCode, when, whileWaiting } from '../kube/client/errors.js';
import { withInformer } from '../kube/client/informer.js';
import { NODE, POD, TOPOLOGY } from '../kube/kinds.js';
import { describe, isTerminating, isTrue } from '../kube/objects.js';
import { serves } from '../kube/placement.js';
import { podsOf } from '../kube/pods.js';
import type { Node, Pod, Workload } from '../kube/types.js';
import { describeFinding, errorsIn } from '../kubelet/findings.js';
import { checkKubelet } from '../kubelet/rules.js';
import { type KubeletConfig, readKubelet } from '../kubelet/sources.js';
import type { TopologyObject } from '../numa/zones.js';
import { flagOf, listSchedulers, listUpdaters } from '../stack/updaters/recognise.js';
import { hasRecord, type NodeRecord, writeRecord } from './record.js';

type Report = (status: string) => void;

const UNREGISTERED = 'the node is not registered';

interface Aligned {
  readonly node: Node;
  readonly kubelet: KubeletConfig;
}

/** Waits, through a reboot or a new registration, until the node is Ready and its kubelet passes. */
async function awaitKubelet(
  { api }: Run,
  name: string,
  record: NodeRecord,
  report: Report,
): Promise<Aligned> {
  let state = '';
  const look = async (node: Node | undefined): Promise<Aligned | string> => {
    if (!node) return UNREGISTERED;
    // A Node that was registered anew has lost its record and its cordon.
    if (!hasRecord(node)) await writeRecord(api, name, record);
    if (!isTrue(node, 'Ready')) return 'the node is NotReady';
    try {
      const kubelet = await readKubelet(api, name);
      const errors = errorsIn(checkKubelet(kubelet, node.status?.capacity?.memory));
      return errors.length === 0 ? { node, kubelet } : errors.map(describeFinding).join(' ');
    } catch (error) {
      if (!(error instanceof Failure) || hasCode(error, 403) || api.signal.aborted) throw error;
      return 'the kubelet does not answer';
    }
  };
  return withInformer(api, (informer) => {
    const current = informer.followOne<Node>({ ...NODE, name });
    return informer.until(async () => {
      const seen = await look(current());
      if (typeof seen !== 'string') return seen;
      report((state = seen));
      return undefined;
    });
  }).catch((error: unknown) => {
    if (state === UNREGISTERED)
      throw failure(
        'NoSuchNode',
        `The node ${name} was deleted and has not registered again, so its record and cordon are gone.`,
        'Once it is back, run the command again: it is skipped if its kubelet passes, and else starts anew.',
      );
    throw whileWaiting(error, `${name} to pass: ${state}`, {
      hint: 'Put the kubelet right by hand; "tasd validate" shows how. The --exec command is not run again.',
    });
  });
}

/** An updater reads the kubelet's settings only when it starts. */
async function restartUpdater(run: Run, updater: Workload, { node, kubelet }: Aligned): Promise<void> {
  const { api } = run;
  const { name } = node.metadata;
  const fixed = [flagOf(updater, 'topology-manager-policy'), flagOf(updater, 'topology-manager-scope')];
  if (
    fixed.every(Boolean) &&
    fixed.join() !== [kubelet.topologyManagerPolicy, kubelet.topologyManagerScope].join()
  ) {
    const message = `${describe(updater)} is told to publish ${fixed.join('/')}, which is no longer true of ${name}.`;
    throw failure(
      'PolicyMismatch',
      message,
      'Run "tasd deploy", which reads the kubelets again, or correct its policy flags.',
    );
  }
  const pods = await api.list<Pod>(POD, { ...podsOf(updater), fields: `spec.nodeName=${name}` });
  const own = pods.filter(({ metadata }) =>
    metadata.ownerReferences?.some(({ uid }) => uid === updater.metadata.uid),
  );
  await all(own.map((pod) => api.delete(pod).catch(when([409], undefined))));
  await awaitRollout(run, updater, {
    allowEmpty: false,
    maxUnready: '0',
    only: { nodes: [name], soakMs: 0 },
  });
}

async function awaitAgreement({ api }: Run, { node, kubelet }: Aligned, report: Report): Promise<void> {
  const { name } = node.metadata;
  let state = '';
  await withInformer(api, (informer) => {
    const current = informer.followOne<TopologyObject>({ ...TOPOLOGY, name });
    return informer.until(() => {
      const topology = current();
      const faults =
        topology && disagreements(topology, node, kubelet).filter(({ severity }) => severity === 'error');
      state = faults?.map(({ message }) => message).join(' ') ?? 'there is none';
      if (state) report(state);
      return state === '';
    });
  }).catch((error: unknown) => {
    throw whileWaiting(error, `a NodeResourceTopology that agrees with the kubelet of ${name}: ${state}`, {
      hint: "Read the log of the node's updater pod.",
    });
  });
}

/** A caching scheduler sees neither a new policy nor a new object until it restarts. */
export async function restartCachingSchedulers(run: Run): Promise<void> {
  const { api, recorder } = run;
  for (const { deployment, settings } of await listSchedulers(api)) {
    if (!settings.caching) continue;
    if (!ownerOf(deployment)) {
      recorder.warn(
        `${describe(deployment)} caches topologies and is not tasd's. Restart it, or it keeps the old view of the nodes.`,
      );
      continue;
    }
    const spec = {
      template: {
        metadata: { annotations: { 'kubectl.kubernetes.io/restartedAt': new Date().toISOString() } },
      },
    };
    const restarted = await api.patch(
      { ...deployment, metadata: { ...deployment.metadata, resourceVersion: undefined } },
      { metadata: { uid: deployment.metadata.uid }, spec },
    );
    // One that has no pod holds no stale view, and may need this very node back before it can start.
    if (deployment.status?.readyReplicas)
      await awaitRollout(run, restarted, { allowEmpty: true, maxUnready: '0' });
  }
}

/** Waits for the kubelet, restarts the node's updater, and waits for what that publishes to be true. */
export async function verifyNode(run: Run, name: string, record: NodeRecord, report: Report): Promise<void> {
  const aligned = await awaitKubelet(run, name, record, report);
  const updaters = (await listUpdaters(run.api)).filter(
    (updater) => !isTerminating(updater) && serves(updater, aligned.node),
  );
  if (updaters.length === 0) {
    run.recorder.info(`No updater runs on ${name}, so there is no NodeResourceTopology to wait for.`);
    return;
  }
  report('restarting its updater');
  await all(updaters.map((updater) => restartUpdater(run, updater, aligned)));
  await awaitAgreement(run, aligned, report);
}
