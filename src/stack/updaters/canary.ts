import { asJson } from '../../base/data.js';
import { portionOf } from '../../base/portion.js';
import { all, Failure, failure, problemsOf } from '../../base/problem.js';
import { byName, nameNodes } from '../../base/text.js';
import { milliseconds } from '../../base/time.js';
import { isUpdater } from '../../config/components.js';
import type { Config } from '../../config/config.js';
import { applySteps, type Journal } from '../../engine/execute/apply.js';
import type { Run } from '../../engine/model.js';
import { type Step, writes } from '../../engine/plan/change.js';
import type { Plan } from '../../engine/plan/change-set.js';
import { recordIntent } from '../../engine/plan/deploy.js';
import { isCurrent, templateHashOf } from '../../engine/state/template-hash.js';
import { awaitGone } from '../../engine/wait/gone.js';
import { awaitRollout } from '../../engine/wait/rollout.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import { TOPOLOGY } from '../../kube/kinds.js';
import { describe, isTrue, keyOf, type KubeObject, refOf } from '../../kube/objects.js';
import { serves } from '../../kube/placement.js';
import { listPods, nodeOf } from '../../kube/pods.js';
import type { Node, Pod, Workload } from '../../kube/types.js';
import { updaterIn } from './recognise.js';
import { handoversIn } from './transition.js';

type UpdaterStep = Step & { readonly manifest: Workload; readonly live: Workload };

/** The new version in a form that touches no pod by itself: no rolling update, and the nodes it has now. */
function held(object: KubeObject, live: Workload): Workload {
  const workload = asJson(object) as Workload;
  const { nodeSelector, affinity, tolerations } = live.spec.template.spec;
  Object.assign(workload.spec.template.spec, { nodeSelector, affinity, tolerations });
  workload.spec.updateStrategy = { ...workload.spec.updateStrategy, type: 'OnDelete' };
  return asJson(workload);
}

/** Deletes the pods that are not of the DaemonSet's version, by UID, and reports every node that fails. */
async function replacePods(api: Api, daemonSet: Workload, pods: readonly Pod[]): Promise<KubeObject[]> {
  const replace = (pod: Pod) =>
    api
      .delete(pod)
      .catch(when([409], undefined))
      .catch((error: unknown) => {
        const node = nodeOf(pod) ?? '';
        throw new Failure(
          ...problemsOf(error).map((problem) => ({
            ...problem,
            message: `On node ${node}: ${problem.message}`,
            nodes: [node],
          })),
        );
      });
  const lingering = await all(pods.filter((pod) => !isCurrent(pod, daemonSet, true)).map(replace));
  return lingering.filter((pod) => pod !== undefined);
}

/** A trial of a changed updater on a few nodes. It is recorded in the inventory first, so that a rerun can end it. */
export class Canary {
  private constructor(
    private readonly plan: Plan,
    private readonly updaters: readonly UpdaterStep[],
    /** The canary nodes of each DaemonSet. */
    private readonly nodesOf: ReadonlyMap<string, readonly string[]>,
    private readonly soakMs: number,
    private readonly journal: Journal,
  ) {}

  /** Undefined if no canary was asked for, or no running updater changes. */
  static async prepare(
    { api, recorder }: Run,
    plan: Plan,
    { deploy }: Config,
    fleet: readonly Node[],
    journal: Journal,
  ): Promise<Canary | undefined> {
    const unfinished = plan.inventories.flatMap(({ content }) => content.canary ?? []);
    if (!deploy.canary) {
      if (unfinished.length > 0)
        recorder.warn('An unfinished canary ends here: without --canary, this config goes to all nodes.');
      return undefined;
    }
    const running = plan.steps.filter(
      (step): step is UpdaterStep => updaterIn(step.manifest) !== undefined && step.verb !== 'create',
    );
    if (
      running.some(({ verb }) => verb === 'recreate') ||
      plan.prune.targets.some(({ live }) => updaterIn(live))
    ) {
      throw failure(
        'CanaryImpossible',
        'This change deletes a DaemonSet with all of its pods, so it cannot go to a few nodes first.',
        'Run it without --canary.',
      );
    }
    const updaters = running.filter(
      ({ manifest, live }) => unfinished.length > 0 || templateHashOf(manifest) !== templateHashOf(live),
    );
    const podLists = await all(updaters.map(({ live }) => listPods(api, live)));
    const pods = podLists.flat();
    if (pods.length === 0) {
      recorder.info('No running updater changes, so there is no canary.');
      return undefined;
    }
    if (handoversIn(plan).length > 0) {
      throw failure(
        'CanaryImpossible',
        'This change moves nodes from one updater to another, which a canary cannot try.',
        'Run it without --canary.',
      );
    }
    const earlier = unfinished.flatMap(({ nodes }) => nodes);
    const staying = new Set(
      fleet
        .filter((node) => updaters.some(({ manifest }) => serves(manifest, node)))
        .map(({ metadata }) => metadata.name),
    );
    // Nodes that keep the updater come first, and of those the healthy ones: one that is down would fail a good version.
    const rank = (pod: Pod) => {
      const node = nodeOf(pod) ?? '';
      return earlier.includes(node) ? 0 : (staying.has(node) ? 1 : 3) + (isTrue(pod, 'Ready') ? 0 : 1);
    };
    const ranked = pods.toSorted((a, b) => rank(a) - rank(b) || byName(nodeOf(a) ?? '', nodeOf(b) ?? ''));
    const candidates = [...new Set(ranked.flatMap((pod) => nodeOf(pod) ?? []))];
    const nodes = candidates.slice(0, Math.max(1, portionOf(deploy.canary, candidates.length, Math.ceil)));
    journal.resume(unfinished.flatMap(({ changes }) => changes));
    const among = (own: readonly Pod[] = []) =>
      nodes.filter((node) => own.some((pod) => nodeOf(pod) === node));
    const nodesOf = new Map(updaters.map(({ manifest }, index) => [keyOf(manifest), among(podLists[index])]));
    return new Canary(plan, updaters, nodesOf, milliseconds(deploy.canarySoak), journal);
  }

  /** Returns once the canary nodes have proved the new version. A failure is thrown or left in the recorder. */
  async run(run: Run): Promise<void> {
    const { api, recorder } = run;
    const { journal } = this;
    const nodes = [...this.nodesOf.values()].flat();
    const steps = this.plan.steps
      .filter(({ waitable }) => waitable.component !== 'scheduler')
      .map((step) => this.hold(step));
    const inventories = this.plan.inventories.filter(({ component }) => component !== 'scheduler');
    const trial = { ...this.plan, steps, inventories, prune: { targets: [], ending: [] } };
    for (const { waitable, manifest, live } of steps.filter(writes))
      journal.note(waitable.component, manifest, live);
    // A Secret's old value has no place in a ConfigMap, so only this process can restore it.
    const changes = journal.changes.filter(({ ref, before }) => ref.kind !== 'Secret' || !before);
    const inventory = inventories.find(({ component }) => isUpdater(component));
    await inventory?.write(api, { ...inventory.content, canary: { nodes, changes } });
    await recordIntent(run, trial);

    recorder.info(`Trying the new version on ${nameNodes(nodes)}.`);
    const { applied } = await applySteps(run, trial, journal);
    if (!recorder.ok) return;
    await all(this.updaters.map(({ manifest }) => this.prove(run, applied.get(keyOf(manifest)) as Workload)));
    recorder.info('The canary is healthy; the other nodes follow.');
  }

  /** After the DaemonSets were restored, gives the canary nodes the old version back. */
  async restorePods(run: Run): Promise<void> {
    await all(
      this.updaters.map(async ({ manifest }) => {
        const restored = await run.api.get<Workload>(refOf(manifest));
        if (!restored) throw failure('Deleted', `${describe(manifest)} is gone.`, 'Deploy again.');
        const pods = await listPods(run.api, restored);
        await replacePods(
          run.api,
          restored,
          pods.filter((pod) => templateHashOf(pod) === templateHashOf(manifest)),
        );
        await this.awaitNodes(run, restored, 0);
      }),
    );
  }

  private hold(step: Step): Step {
    const live = this.updaters.find((updater) => updater === step)?.live;
    if (!live) return step;
    const waitable = { ...step.waitable, object: held(step.waitable.object, live) };
    return {
      ...step,
      waitable,
      handover: undefined,
      manifest: held(step.manifest, live),
      verb: step.verb === 'adopt' ? 'adopt' : 'update',
    };
  }

  private async prove(run: Run, daemonSet: Workload): Promise<void> {
    const { api } = run;
    const pods = (await listPods(api, daemonSet)).filter((pod) =>
      this.nodesOf.get(keyOf(daemonSet))?.includes(nodeOf(pod) ?? ''),
    );
    const old = await replacePods(api, daemonSet, pods);
    // Without readiness gates, only writing its object anew shows that the new version publishes at all.
    if (!daemonSet.spec.template.spec.readinessGates) {
      await awaitGone(run, old);
      const topologies = await all(pods.map((pod) => api.get({ ...TOPOLOGY, name: nodeOf(pod) ?? '' })));
      await all(topologies.map((topology) => topology && api.delete(topology).catch(when([409], undefined))));
    }
    await this.awaitNodes(run, daemonSet, this.soakMs);
  }

  private async awaitNodes(run: Run, daemonSet: Workload, soakMs: number): Promise<void> {
    const nodes = this.nodesOf.get(keyOf(daemonSet)) ?? [];
    if (nodes.length > 0)
      await awaitRollout(run, daemonSet, { allowEmpty: false, maxUnready: '0', only: { nodes, soakMs } });
  }
}
