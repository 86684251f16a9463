import { all } from '../../base/errors.js';
import { byName } from '../../base/text.js';
import { type Step, stepId } from '../../engine/plan/plan.js';
import { type Wait, waitStep } from '../../engine/plan/steps.js';
import { isCurrent } from '../../engine/state/template-hash.js';
import type { AskForRepair } from '../../engine/wait/repair.js';
import { awaitObserved } from '../../engine/wait/rollout.js';
import { listNodes, namesOf } from '../../kube/nodes.js';
import { describe, isTrue, type KubeObject } from '../../kube/objects.js';
import { expectsPod } from '../../kube/placement.js';
import { listPods, nodeOf } from '../../kube/pods.js';
import type { Run, WritingRun } from '../../kube/recorder.js';
import type { Pod, Workload } from '../../kube/types.js';
import { repairRollout } from '../../stack/updaters/repairs.js';
import { awaitNodes } from '../../stack/updaters/rollout-rules.js';

/** Says whether a pod is to be replaced, given its DaemonSet as the plan has written it. */
type PodChoice = (pod: Pod, daemonSet: Workload) => boolean;

/** The pods' nodes, sorted so that the best nodes for a canary come first. */
export function rankNodes(
  pods: readonly Pod[],
  resumed: readonly string[],
  staying: ReadonlySet<string>,
): string[] {
  const rank = (pod: Pod) => {
    const node = nodeOf(pod) ?? '';
    // An interrupted canary resumes on the same nodes.
    if (resumed.includes(node)) return 0;
    // A node that loses the updater would prove nothing. A node that is down would fail a good version.
    if (staying.has(node)) return isTrue(pod, 'Ready') ? 1 : 2;
    return isTrue(pod, 'Ready') ? 3 : 4;
  };
  const ranked = pods.toSorted((a, b) => rank(a) - rank(b) || byName(nodeOf(a) ?? '', nodeOf(b) ?? ''));
  return [...new Set(ranked.flatMap((pod) => nodeOf(pod) ?? []))];
}

/**
 * The nodes on which a canary tries one DaemonSet. A node that leaves the cluster drops out of the canary. If the last
 * node leaves, another node takes its place.
 */
export class NodesOnTrial {
  private readonly nodes: Set<string>;

  constructor(
    private readonly component: string,
    private readonly manifest: Workload,
    nodes: readonly string[],
  ) {
    this.nodes = new Set(nodes);
  }

  /** The steps that give the nodes the new version, and check that it stays healthy for `soakMs`. */
  trialSteps(soakMs: number): Step[] {
    return this.steps(this.isUntried, async (run, live, ask) => {
      while (this.nodes.size > 0) {
        await this.awaitPods(run, live as Workload, { soakMs, undoneBy: '--canary', ask });
        if (this.nodes.size > 0) return;
        await this.moveOn(run, live as Workload, ask);
      }
    });
  }

  /** The steps that give the nodes the old version back, once the DaemonSet is restored. */
  undoSteps(isTried: PodChoice): Step[] {
    return this.steps(isTried, async (run, live, ask) => {
      if (live.metadata.uid) await this.awaitPods(run, live as Workload, { ask });
    });
  }

  private readonly isUntried: PodChoice = (pod, daemonSet) =>
    this.nodes.has(nodeOf(pod) ?? '') && !isCurrent(pod, daemonSet, true);

  /** The steps that delete the `chosen` pods so that the DaemonSet replaces them, and then wait with `until`. */
  private steps(chosen: PodChoice, until: Wait['until']): Step[] {
    const { component, manifest: object } = this;
    const id = stepId('replace pods', object);
    const perform = async (run: WritingRun, written: KubeObject) => {
      // If an undo could not restore the DaemonSet, `written` is only its manifest, without a UID. The pods then stay.
      if (!written.metadata.uid) return;
      const live = written as Workload;
      // A controller that has not seen the change would make the new pods from the old template.
      await awaitObserved(run, live);
      const pods = (await listPods(run.api, live)).filter((pod) => chosen(pod, live));
      await repairRollout(run.api, live, { action: 'replace', pods });
    };
    return [
      { type: 'task', id, phase: 'await ready', component, object, perform },
      waitStep('tried', 'await ready', { component, live: object }, until, {
        needs: [id],
        repair: repairRollout,
      }),
    ];
  }

  private awaitPods(
    run: Run,
    live: Workload,
    { soakMs, ...options }: { soakMs?: number; undoneBy?: string; ask?: AskForRepair },
  ): Promise<void> {
    const onLeave = (node: string) => {
      this.nodes.delete(node);
      run.recorder.info(`The canary's node ${node} is leaving the cluster, so it counts no longer.`);
    };
    return awaitNodes(run, live, { nodes: [...this.nodes], soakMs, onLeave }, options);
  }

  /** Moves the canary to the best of the DaemonSet's remaining nodes. */
  private async moveOn({ api, recorder }: Run, live: Workload, ask?: AskForRepair): Promise<void> {
    const [nodes, pods] = await all([listNodes(api), listPods(api, live)]);
    const staying = new Set(namesOf(nodes.filter((node) => expectsPod(live, node))));
    // A node that has just joined may have no pod yet.
    const next = [...rankNodes(pods, [], staying), ...staying].find((node) => staying.has(node));
    if (next === undefined) {
      recorder.warn(`${describe(live)} has no node left, so its new version is untried.`);
      return;
    }
    this.nodes.add(next);
    recorder.info(`Trying the new version on ${next} instead.`);
    await ask?.({ action: 'replace', pods: pods.filter((pod) => this.isUntried(pod, live)) });
  }
}
