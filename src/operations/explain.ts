import { isDeepStrictEqual } from 'node:util';
import { all, usageError } from '../base/problem.js';
import { builtFrom } from '../components/parts/images.js';
import { type Config, DEFAULT_CONFIG } from '../config/config.js';
import { configFrom } from '../config/load.js';
import {
  fetchPod,
  parseReference,
  type PodSource,
  readPod,
  withRuntimeClass,
} from '../health/snapshot/pod-source.js';
import { type Snapshot, snapshotCluster, snapshotFile } from '../health/snapshot/snapshot.js';
import type { Api } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import { nodeChooser } from '../kube/node-selection.js';
import type { Node } from '../kube/types.js';
import { demandOf } from '../numa/demand.js';
import { explainNode, type NodeExplanation, podNotes } from '../numa/explanation.js';
import { readTopology } from '../numa/zones.js';
import { offlineFacts } from '../platform/facts.js';
import { listSchedulers } from '../stack/updaters/recognise.js';
import { inCluster, recorderFor, type Report, reportOf } from './session.js';
import type { TopologyOptions } from './topology.js';

export interface ExplainOptions extends TopologyOptions {
  /** A Pod or workload: a manifest, a path, `-` for stdin, or KIND/NAME in the cluster. */
  readonly pod: string | object;
  /** For KIND/NAME. The default is the context's. */
  readonly namespace?: string;
}

interface Explanation {
  readonly subject: string;
  readonly qosClass: string;
  readonly scoring: string;
  /** What holds for the pod on any node. Each node's notes repeat these. */
  readonly notes: readonly string[];
  readonly nodes: readonly NodeExplanation[];
}

/** `ok` means that the pod fits at least one node that admits it. */
export interface ExplainReport extends Report, Explanation {}

async function explainPod(
  pod: PodSource,
  snapshot: Snapshot,
  nodes: readonly Node[],
  config: Config,
  api?: Api,
): Promise<Explanation> {
  const { runtimeClassName, nodeName } = pod.spec;
  const [schedulers, admitted] = await all([
    api ? listSchedulers(api).catch(when([403], [])) : [],
    withRuntimeClass(pod.spec, [...pod.runtimeClasses, ...snapshot.runtimeClasses], api),
  ]);
  const { settings: installed, deployment } =
    schedulers.find(({ settings }) => settings.profile === pod.spec.schedulerName) ?? schedulers[0] ?? {};
  const image = deployment?.spec.template.spec.containers[0]?.image ?? config.scheduler.image ?? '';
  const minor = builtFrom(image) ?? offlineFacts(config).platform.minor;
  const asked = !isDeepStrictEqual(config.scheduler.scoring, DEFAULT_CONFIG.scheduler.scoring);
  const scoring = installed && !asked ? installed.scoring : config.scheduler.scoring;
  const spec = { ...(admitted ?? pod.spec), nodeName: pod.qosClass ? undefined : nodeName };
  const subject = { spec, demand: demandOf(spec, pod.qosClass), scoring, minor };
  const notes = [
    ...podNotes(
      subject,
      installed ? schedulers.map(({ settings }) => settings.profile) : [config.scheduler.profileName],
    ),
    ...(admitted
      ? []
      : [`The RuntimeClass ${runtimeClassName ?? ''} was not found, so its overhead is not counted.`]),
    ...(nodeName && pod.qosClass
      ? [`The pod is already on ${nodeName}, whose zones show what is left beside it.`]
      : []),
    ...(installed?.caching
      ? ["The scheduler's cache is on, so it may reject a node that fits here until its next resync."]
      : []),
  ];
  const explained = nodes.map((node) => {
    const object = snapshot.topologies.get(node.metadata.name);
    const explanation = explainNode(subject, node, object && readTopology(object));
    return { ...explanation, notes: [...notes, ...explanation.notes] };
  });
  return { subject: pod.title, qosClass: subject.demand.qos, scoring: scoring.type, notes, nodes: explained };
}

/** The scheduler plugin's verdict on a pod for each node, with what the pod lacks where it does not fit. */
export async function explain(options: ExplainOptions): Promise<ExplainReport> {
  const recorder = recorderFor(options);
  const config = configFrom(options.config);
  const choose = nodeChooser(options);
  const source =
    (typeof options.pod === 'string' ? parseReference(options.pod) : undefined) ??
    (await readPod(options.pod));
  let found: Explanation = { subject: '', qosClass: '', scoring: '', notes: [], nodes: [] };
  let context = '';
  if (options.from === undefined) {
    context = await inCluster(options, config, recorder, async ({ api, target }) => {
      const [pod, snapshot] = await all([
        'spec' in source
          ? source
          : fetchPod(api, { ...source, namespace: options.namespace ?? target.namespace }),
        snapshotCluster(api),
      ]);
      found = await explainPod(pod, snapshot, choose(snapshot.nodes), config, api);
    });
  } else if ('spec' in source) {
    const snapshot = await snapshotFile(options.from);
    found = await explainPod(source, snapshot, choose(snapshot.nodes), config);
  } else {
    throw usageError('KIND/NAME needs a cluster, which --from replaces.', 'Give the pod as a file.');
  }
  return {
    ...reportOf(recorder, context),
    ...found,
    ok: found.nodes.some(({ fits, eligible }) => fits && eligible),
  };
}
