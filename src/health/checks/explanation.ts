import { isDeepStrictEqual } from 'node:util';
import { compact, sumBy } from 'es-toolkit';
import { type Fact, valueOr } from '../../base/fact.js';
import { builtFrom } from '../../components/parts/scheduler-releases.js';
import { DEFAULT_CONFIG } from '../../config/config.js';
import type { Spec } from '../../config/spec.js';
import { condition } from '../../kube/objects.js';
import { HOSTNAME, matchesSelector } from '../../kube/placement.js';
import type { PodSpec } from '../../kube/types.js';
import { demandOf } from '../../numa/demand.js';
import { explainNode, type NodeExplanation, podNotes } from '../../numa/explanation.js';
import type { Scoring } from '../../numa/score.js';
import { readTopology } from '../../numa/zones.js';
import { offlineFacts } from '../../platform/facts.js';
import type { Scheduler } from '../../stack/schedulers/recognise.js';
import type { PodSource } from '../snapshot/pod-source.js';
import type { RuntimeClass } from '../snapshot/shapes.js';
import type { Snapshot } from '../snapshot/snapshot.js';

export interface Explanation {
  readonly subject: string;
  readonly qosClass: string;
  readonly scoring: string;
  /** What holds for the pod on any node. Each node's notes repeat these. */
  readonly notes: readonly string[];
  /** How many replicas fit together, beside the pods that run now. */
  readonly capacity: number;
  /** How many the workload wants, if it says. */
  readonly replicas?: number;
  readonly nodes: readonly NodeExplanation[];
}

/** The pod with what admission adds from its RuntimeClass. Undefined if that class is not to be found. */
function withRuntimeClass(spec: PodSpec, classes: readonly RuntimeClass[]): PodSpec | undefined {
  // Only admission sets the overhead, so a pod that has one has been through it.
  if (!spec.runtimeClassName || spec.overhead) return spec;
  const found = classes.find(({ metadata }) => metadata.name === spec.runtimeClassName);
  return (
    found && {
      ...spec,
      overhead: found.overhead?.podFixed,
      nodeSelector: { ...spec.nodeSelector, ...found.scheduling?.nodeSelector },
      tolerations: [...(spec.tolerations ?? []), ...(found.scheduling?.tolerations ?? [])],
    }
  );
}

function isOnePerNode({ spec, labels, isDaemon }: PodSource): boolean {
  const terms = spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const avoidsItself = terms.some(
    ({ topologyKey, labelSelector }) =>
      topologyKey === HOSTNAME && labelSelector && matchesSelector(labelSelector, labels),
  );
  return (
    isDaemon ||
    avoidsItself ||
    spec.containers.some(({ ports }) => ports?.some(({ hostPort }) => hostPort ?? spec.hostNetwork))
  );
}

/** The installed scheduler that the pod names, or else the first. */
function schedulerFor({ schedulerName }: PodSpec, schedulers: readonly Scheduler[]): Scheduler | undefined {
  return schedulers.find(({ settings }) => settings.profile === schedulerName) ?? schedulers[0];
}

/** The Kubernetes minor that the scheduler is built from. */
function minorOf(installed: Scheduler | undefined, config: Spec): number {
  const image = installed?.deployment.spec.template.spec.containers[0]?.image ?? config.scheduler.image ?? '';
  return builtFrom(image) ?? offlineFacts(config).platform.minor;
}

/** A scoring strategy that the config sets beats the installed one, so that it can be tried out. */
function scoringOf(installed: Scheduler | undefined, { scheduler }: Spec): Scoring {
  const isDefault = isDeepStrictEqual(scheduler.scoring, DEFAULT_CONFIG.scheduler.scoring);
  return installed && isDefault ? installed.settings.scoring : scheduler.scoring;
}

function unscheduledNote({ live }: PodSource): string | undefined {
  const scheduled = live && condition(live, 'PodScheduled');
  if (scheduled?.status !== 'False') return undefined;
  return `The scheduler says: "${scheduled.message ?? scheduled.reason ?? ''}"`;
}

function schedulerNotes(installed: Scheduler | undefined, found: Fact<readonly Scheduler[]>): string[] {
  return compact([
    installed?.settings.caching &&
      "The scheduler's cache is on, so it may reject a node that fits here until its next resync.",
    !found.known &&
      found.cause &&
      "You may not read the installed scheduler's settings, so the config's are used.",
  ]);
}

/** The plugin's verdict on a pod for each node, under the installed scheduler's settings or else the config's. */
export function explainPod(
  pod: PodSource,
  snapshot: Snapshot,
  found: Fact<readonly Scheduler[]>,
  config: Spec,
): Explanation {
  const { runtimeClassName = '', nodeName } = pod.spec;
  const schedulers = valueOr(found, []);
  const admitted = withRuntimeClass(pod.spec, [...pod.runtimeClasses, ...snapshot.runtimeClasses]);
  const installed = schedulerFor(pod.spec, schedulers);
  const scoring = scoringOf(installed, config);
  const spec = { ...(admitted ?? pod.spec), nodeName: pod.live ? undefined : nodeName };
  const subject = {
    spec,
    demand: demandOf(spec, pod.live?.status?.qosClass),
    scoring,
    minor: minorOf(installed, config),
    onePerNode: isOnePerNode(pod),
  };
  const profiles = installed
    ? schedulers.map(({ settings }) => settings.profile)
    : [config.scheduler.profileName];
  const notes = compact([
    unscheduledNote(pod),
    ...podNotes(subject, profiles),
    !admitted && `The RuntimeClass ${runtimeClassName} was not found, so its overhead is not counted.`,
    nodeName && pod.live && `The pod is already on ${nodeName}, whose zones show what is left beside it.`,
    ...schedulerNotes(installed, found),
  ]);
  const nodes = snapshot.nodes.map((node) => {
    const object = snapshot.topologies.get(node.metadata.name);
    const explanation = explainNode(
      subject,
      node,
      object && readTopology(object),
      snapshot.requested?.get(node.metadata.name),
    );
    return { ...explanation, notes: [...notes, ...explanation.notes] };
  });
  return {
    subject: pod.title,
    qosClass: subject.demand.qos,
    scoring: scoring.type,
    notes,
    capacity: sumBy(nodes, ({ capacity }) => capacity),
    replicas: pod.replicas,
    nodes,
  };
}
