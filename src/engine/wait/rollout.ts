import { isDeepStrictEqual } from 'node:util';
import { command } from '../../base/command.js';
import { groupBy } from '../../base/data.js';
import { Failure, failure } from '../../base/errors.js';
import { fault } from '../../base/finding.js';
import { portionOf } from '../../base/portion.js';
import { nameNodes, nameSome, sentence } from '../../base/text.js';
import type { Outstanding } from '../../base/time.js';
import { FIELD_MANAGER } from '../../kube/client/api.js';
import { describe, isTerminating, managersOf } from '../../kube/objects.js';
import { formatSelector } from '../../kube/placement.js';
import type { Pod, Workload } from '../../kube/types.js';
import type { Run } from '../recorder.js';
import { appliedPart } from '../state/managed-fields.js';
import { lookHint, type RolloutRules, summarise, type Trouble } from './diagnosis.js';
import { desiredPods, isObserved, readiness, rollsByItself } from './readiness.js';
import { RolloutWatch, type Tally } from './rollout-watch.js';
import { overcomeStall } from './stall.js';
import { followExisting, waitFor } from './wait.js';

export interface WaitOptions {
  readonly allowEmpty: boolean;
  readonly maxUnready: string;
  readonly rules?: RolloutRules;
  /** Wait for these nodes alone, and then see that they stay healthy for `soakMs`. */
  readonly only?: { readonly nodes: readonly string[]; readonly soakMs: number };
}

const STALL_MS = 1000;
/** A node that --max-unready covers still gets this long to turn ready. */
const TOLERANCE_GRACE_MS = 3000;
const MOST_NAMED = 20;

function matchesNoNode(
  workload: Workload,
  hint = 'Check its node selector, affinity and tolerations.',
): Failure {
  const selector = Object.entries(workload.spec.template.spec.nodeSelector ?? {}).map((pair) =>
    pair.join('='),
  );
  const terms =
    workload.spec.template.spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution
      ?.nodeSelectorTerms ?? [];
  const affinity = terms
    .map(({ matchExpressions }) => formatSelector({ matchExpressions }))
    .filter((text) => text && text !== 'kubernetes.io/os notin (windows)');
  return failure(
    'NoMatchingNodes',
    `${describe(workload)} matches no node (node selector: ${selector.join(',') || 'none'}${affinity.length > 0 ? `; its own node affinity: ${nameSome(affinity, 3)}` : ''}).`,
    `${hint} Pass --allow-empty if the nodes come later.`,
  );
}

function describeStragglers(
  states: ReadonlyMap<string, string>,
  troubles: ReadonlyMap<string, Trouble>,
  perNode: boolean,
): string {
  const groups = groupBy(states, ([place, state]) => troubles.get(place)?.message ?? state);
  const name = (places: string[]) => (perNode ? nameNodes(places, MOST_NAMED) : nameSome(places, 3));
  return [...groups]
    .slice(0, 10)
    .map(([state, group]) => `${name(group.map(([place]) => place))}: ${state}`)
    .join('; ');
}

/** Changes when a pod is replaced or one of its containers restarts. */
function lifeOf(pod: Pod | undefined): string {
  return `${pod?.metadata.uid ?? ''} ${pod?.status?.containerStatuses?.map((status) => status.restartCount).join() ?? ''}`;
}

/** Judges one rollout again on each change. It holds the timers that a single look cannot have. */
class Verdict {
  status = 'not yet seen by its controller';
  private last?: { live: Workload; tally: Tally };
  private progress = { good: 0, at: performance.now() };
  private stalled = false;
  private soak?: { until: number; lives: Map<string, string> };

  constructor(
    private readonly run: Run,
    private readonly watch: RolloutWatch,
    private readonly options: WaitOptions,
  ) {}

  /** True when done, false to go on waiting. Throws when the rollout cannot succeed. */
  async judge(live: Workload): Promise<boolean> {
    const { watch, options } = this;
    if (!isObserved(live)) return false;
    const tally = watch.tally(live);
    this.last = { live, tally };
    const state = readiness(live);
    const desired = options.only?.nodes.length ?? desiredPods(live);
    const good = Math.min(tally.good.size, desired);
    this.status = watch.perNode ? `ready ${good}/${desired}` : state.message;
    if (watch.perNode && desired === 0 && !options.allowEmpty) {
      if (await watch.matchesAnyNode(live)) return false;
      throw matchesNoNode(live, options.rules?.hints?.noNodes);
    }
    if (this.soak) return this.soaked(live, tally, this.soak);

    const everywhere = !watch.perNode || (good === desired && tally.lacking.size === 0);
    if (everywhere && (options.only ?? state.state === 'ready')) {
      if (!options.only?.soakMs) return true;
      this.soak = {
        until: performance.now() + options.only.soakMs,
        lives: new Map([...tally.good].map(([node, pod]) => [node, lifeOf(pod)])),
      };
      return false;
    }

    if (good !== this.progress.good) this.progress = { good, at: performance.now() };
    const stalledMs = performance.now() - this.progress.at;
    if (stalledMs > STALL_MS) watch.investigate();
    const { all, lasting } = watch.troubles(tally);
    const allowed = watch.perNode
      ? Math.min(portionOf(options.maxUnready, desired, Math.floor), desired - 1)
      : 0;
    const unready = desired - good;
    // A node that merely awaits its turn is not one to tolerate.
    const awaitsTurn = [...tally.outdated].some(([node, pod]) => !all.has(node) && !isTerminating(pod));
    // Pods of a template that someone edited still carry tasd's hash, so the controller's own count has a say.
    const replaced =
      options.only || !rollsByItself(live) ? desired : (live.status?.updatedNumberScheduled ?? 0);
    const tolerable = unready > 0 && unready <= allowed && !awaitsTurn && replaced >= desired - allowed;
    if (tolerable && (lasting.size >= unready || stalledMs > TOLERANCE_GRACE_MS)) {
      this.run.recorder.warn(
        `${describe(live)} is not ready everywhere, which --max-unready allows. ${sentence(describeStragglers(watch.stragglers(tally), all, true))}`,
      );
      return true;
    }
    if (lasting.size > allowed) throw new Failure(...summarise(live, lasting, watch.perNode));
    // Once it has stalled, only tasd's own replacements make progress.
    this.stalled ||= lasting.size > 0 && stalledMs > TOLERANCE_GRACE_MS;
    if (this.stalled) await overcomeStall(this.run, live, tally, lasting, options.rules?.hints?.stalled);
    const refusal = await watch.refusal(live, tally);
    if (refusal) throw new Failure(refusal);
    if (state.state === 'failed' && stalledMs > 2 * STALL_MS) {
      throw failure(
        'RolloutFailed',
        `${describe(live)} failed: ${sentence(state.message)}`,
        this.inspect(live),
      );
    }
    return false;
  }

  /** Every place that is not there yet. */
  explain(workload: Workload): Outstanding {
    const { watch, last } = this;
    const what = `${describe(workload)}: ${this.status}`;
    if (!last) return { what, hint: 'Check that the controller manager runs.' };
    const [states, { all }] = [watch.stragglers(last.tally), watch.troubles(last.tally)];
    const parts = [what, describeStragglers(states, all, watch.perNode), watch.failedCreate(last.live)];
    const [trouble] = all.values();
    const hint = trouble?.hint ?? (last.tally.lacking.size > 0 ? watch.lackingHint : undefined);
    return {
      what: parts.filter(Boolean).join('; '),
      hint: hint ?? this.inspect(workload),
      maySucceed: !hint,
      nodes: watch.perNode ? [...states.keys()] : undefined,
    };
  }

  private inspect({ metadata }: Workload): string {
    return lookHint(this.options.rules ?? {}, command`kubectl describe pods -n ${metadata.namespace ?? ''}`);
  }

  private soaked(live: Workload, tally: Tally, soak: NonNullable<typeof this.soak>): boolean {
    const fallen = [...soak.lives]
      .filter(([node, life]) => lifeOf(tally.good.get(node)) !== life)
      .map(([node]) => node);
    this.status += ', watching that it stays so';
    if (fallen.length === 0) return performance.now() >= soak.until;
    const message = `${describe(live)} turned ready on ${nameNodes(fallen)}, but did not stay healthy.`;
    const causes = summarise(live, this.watch.troubles(tally).all, true);
    const hint = 'Try the new version on a test cluster and read its log.';
    throw new Failure(fault('Unstable', message, hint, { nodes: fallen }), ...causes);
  }
}

/** Someone else's rollout, such as "kubectl rollout undo", would otherwise pass for the one that was applied. */
function refuseOtherTemplate(applied: Workload, live: Workload): void {
  const templateOf = (workload: Workload) => (appliedPart(workload) as Partial<Workload>).spec?.template;
  if (
    live.metadata.generation === applied.metadata.generation ||
    isDeepStrictEqual(templateOf(live), templateOf(applied))
  )
    return;
  const others = managersOf(live).filter((manager) => manager !== FIELD_MANAGER);
  const message = `The pod template of ${describe(live)} was changed while tasd waited for it (by ${[...new Set(others)].join(' or ') || 'someone else'}).`;
  throw failure(
    'ChangedMeanwhile',
    message,
    'Agree on which version should run. To deploy this one, pass --force-conflicts.',
  );
}

/** Waits until a workload's present generation is rolled out, and fails as soon as it is clear that it will not be. */
export async function awaitRollout(run: Run, workload: Workload, options: WaitOptions): Promise<void> {
  if (!rollsByItself(workload) && !options.only) {
    run.recorder.warn(
      `${describe(workload)} has the update strategy OnDelete, so its pods may be of an older version.`,
    );
  }
  await waitFor(run, workload, (informer) => {
    const current = followExisting(informer, workload);
    const only = options.only && new Set(options.only.nodes);
    const watch = new RolloutWatch(run, informer, workload, options.rules ?? {}, only);
    const verdict = new Verdict(run, watch, options);
    const explain = () => verdict.explain(workload);
    return async () => {
      refuseOtherTemplate(workload, current());
      return (await verdict.judge(current())) ? undefined : { status: verdict.status, explain };
    };
  });
}
