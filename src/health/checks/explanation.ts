import { isDeepStrictEqual } from 'node:util';
import { sumBy } from 'es-toolkit';
import { type Fact, valueOr } from '../../base/fact.js';
import { builtFrom } from '../../components/parts/scheduler-releases.js';
import { DEFAULT_CONFIG } from '../../config/config.js';
import type { Spec } from '../../config/spec.js';
import { condition } from '../../kube/objects.js';
import { HOSTNAME, matchesSelector } from '../../kube/placement.js';
import type { PodSpec } from '../../kube/types.js';
import { demandOf } from '../../numa/demand.js';
import { explainNode, type NodeExplanation, podNotes } from '../../numa/explanation.js';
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

function isSolitary({ spec, labels, isDaemon }: PodSource): boolean {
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

/** The plugin's verdict on a pod for each node, under the installed scheduler's settings or else the config's. */
export function explainPod(
  pod: PodSource,
  snapshot: Snapshot,
  found: Fact<readonly Scheduler[]>,
  config: Spec,
): Explanation {
  const { runtimeClassName = '', nodeName, schedulerName } = pod.spec;
  const schedulers = valueOr(found, []);
  const admitted = withRuntimeClass(pod.spec, [...pod.runtimeClasses, ...snapshot.runtimeClasses]);
  const { settings: installed, deployment } =
    schedulers.find(({ settings }) => settings.profile === schedulerName) ?? schedulers[0] ?? {};
  const image = deployment?.spec.template.spec.containers[0]?.image ?? config.scheduler.image ?? '';
  const minor = builtFrom(image) ?? offlineFacts(config).platform.minor;
  const asked = !isDeepStrictEqual(config.scheduler.scoring, DEFAULT_CONFIG.scheduler.scoring);
  const scoring = installed && !asked ? installed.scoring : config.scheduler.scoring;
  const spec = { ...(admitted ?? pod.spec), nodeName: pod.live ? undefined : nodeName };
  const subject = {
    spec,
    demand: demandOf(spec, pod.live?.status?.qosClass),
    scoring,
    minor,
    solitary: isSolitary(pod),
  };
  const scheduled = pod.live && condition(pod.live, 'PodScheduled');
  const profiles = installed
    ? schedulers.map(({ settings }) => settings.profile)
    : [config.scheduler.profileName];
  const notes = [
    scheduled?.status === 'False' && `The scheduler says: "${scheduled.message ?? scheduled.reason ?? ''}"`,
    ...podNotes(subject, profiles),
    !admitted && `The RuntimeClass ${runtimeClassName} was not found, so its overhead is not counted.`,
    nodeName && pod.live && `The pod is already on ${nodeName}, whose zones show what is left beside it.`,
    installed?.caching &&
      "The scheduler's cache is on, so it may reject a node that fits here until its next resync.",
    !found.known &&
      found.cause &&
      "You may not read the installed scheduler's settings, so the config's are used.",
  ].filter((note): note is string => !!note);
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
