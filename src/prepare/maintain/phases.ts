import { union } from 'es-toolkit';
import type { Fields } from '../../base/data.js';
import { deadline } from '../../base/time.js';
import type { Lock } from '../../engine/state/lock.js';
import type { Environment } from '../../kube/auth/kubeconfig.js';
import type { Writer } from '../../kube/client/writer.js';
import { NODE } from '../../kube/kinds.js';
import type { WritingRun } from '../../kube/recorder.js';
import type { Node } from '../../kube/types.js';
import type { TargetPolicy } from '../../kubelet/target.js';
import { runCommand } from './command.js';
import { drain, type DrainOptions, isBackInUse } from './drain.js';
import { awaitReadmission, daemonSetsAtRisk } from './readmission.js';
import { clearRecord, type NodeRecord, recordOf, writeRecord } from './record.js';
import { warnOfStayingPinnedPods } from './staying-pods.js';
import { nodeGone, restartCachingSchedulers, verifyNode } from './verify.js';
import { START_MS } from './watchdog.js';

export type Phase = 'New' | 'Draining' | 'Reconfiguring' | 'Verifying' | 'Completed';

/** One node on its way through the phases. */
export interface NodeProgress {
  readonly name: string;
  /** The kubelet settings that the node is to get. */
  readonly fragment: Fields;
  readonly target: TargetPolicy;
  phase: Phase;
  evicted: string[];
}

export interface Procedure extends DrainOptions {
  readonly exec?: string;
  readonly env: Environment;
  /** The time limit for verifying one node, and for each single read or write. */
  readonly timeout: string;
  /** Gives a client that Ctrl-C does not abort, so that the success of the --exec command is always recorded. */
  readonly uninterruptibleApi: () => Writer;
  readonly lock: Pick<Lock, 'fence' | 'leftMs'>;
}

/**
 * Takes a node from its recorded phase to Completed.
 * Without --exec, the first run stops at Reconfiguring, so that the user can change the kubelet.
 */
export async function advance(run: WritingRun, progress: NodeProgress, procedure: Procedure): Promise<void> {
  const { api, recorder } = run;
  const { name, fragment } = progress;
  const bounded = () => api.until(deadline(procedure.timeout));
  const node = await bounded().get<Node>({ ...NODE, name });
  if (!node) throw nodeGone(name);
  let record = recordOf(node) ?? {
    phase: 'Draining',
    wasCordoned: node.spec?.unschedulable === true,
    fragment,
  };
  const enter = async (change: Partial<NodeRecord>, through = bounded()) => {
    record = { ...record, ...change };
    await writeRecord(through, name, record);
    if (progress.phase !== record.phase) recorder.info(`${name}: ${record.phase}`);
    progress.phase = record.phase;
  };

  const reconfigures =
    record.phase === 'Reconfiguring' && (procedure.exec !== undefined || !record.handedOver);
  const refilled = reconfigures && (await isBackInUse(bounded(), node, procedure));
  if (refilled) recorder.warn(`${name} went back into use after it was drained, so it is drained again.`);
  // A DaemonSet has no pod on the node while it replaces its pod, so one listing may miss it.
  // Each listing is therefore added to the DaemonSets in the record.
  const atRisk = async () => union(record.daemonSets ?? [], await daemonSetsAtRisk(bounded(), name));
  const drains = refilled || record.phase === 'Draining';
  await enter(drains ? { phase: 'Draining', daemonSets: await atRisk() } : {});
  if (record.phase === 'Draining') {
    progress.evicted = await drain(run, name, procedure, () => enter({}));
    await enter({ phase: 'Reconfiguring', daemonSets: await atRisk() });
  }
  if (record.phase === 'Reconfiguring' && procedure.exec !== undefined) {
    const { exec, env, lock } = procedure;
    const onLine = (message: string) => recorder.emit({ type: 'output', node: name, message });
    await recorder.track(`Node ${name}`, (report) => {
      report('running the command');
      // The command starts only while the lock is certain to be held, so two runs never reconfigure one node.
      const fence = () => lock.fence(bounded().signal, START_MS);
      return runCommand(exec, node, record.fragment, {
        env,
        signal: api.signal,
        fence,
        lockLeftMs: lock.leftMs,
        onLine,
        warn: recorder.warn,
      });
    });
    await enter({ phase: 'Verifying' }, procedure.uninterruptibleApi());
  } else if (record.phase === 'Reconfiguring') {
    await enter(record.handedOver ? { phase: 'Verifying' } : { handedOver: true });
  }
  if (record.phase !== 'Verifying') return;

  const verifying = { ...run, api: bounded() };
  await verifyNode(verifying, name, record, progress.target);
  await awaitReadmission(verifying, name, record.daemonSets);
  await restartCachingSchedulers(verifying);
  if (Object.keys(record.fragment).length > 0) await warnOfStayingPinnedPods(verifying, name);
  await clearRecord(verifying.api, name, record);
  progress.phase = 'Completed';
  recorder.info(`${name}: Completed${record.wasCordoned ? ', and still cordoned as it was before' : ''}`);
}
