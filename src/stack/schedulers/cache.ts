import { all } from '../../base/problem.js';
import { APP_NAMES } from '../../components/parts/workload.js';
import type { Run } from '../../engine/model.js';
import { annotatePods, shortHash } from '../../engine/state/template-hash.js';
import { awaitRollout, type WaitOptions } from '../../engine/wait/rollout.js';
import type { Api } from '../../kube/client/api.js';
import { DEPLOYMENT, is, TOPOLOGY } from '../../kube/kinds.js';
import { isTerminating, type KubeObject, refOf } from '../../kube/objects.js';
import type { Workload } from '../../kube/types.js';
import { listUpdaters, slimTopology } from '../updaters/recognise.js';

// A caching scheduler never sees a NodeResourceTopology that was created after it started.
const AS_OF = 'tasd/topology-as-of';

export function isScheduler(object: KubeObject): object is Workload {
  return is(object, DEPLOYMENT) && object.metadata.name === APP_NAMES.scheduler;
}

/** Marks the pod template with the newest topology object, so that a node which joins rolls the scheduler. */
export async function stampTopology(api: Api, scheduler: Workload): Promise<Workload> {
  const [topologies, live] = await all([
    api.list(TOPOLOGY, { metadataOnly: true, slim: slimTopology }),
    api.get<Workload>(refOf(scheduler)),
  ]);
  const newest =
    topologies
      .map(({ metadata }) => metadata.creationTimestamp ?? '')
      .sort()
      .at(-1) ?? '';
  // Times have whole seconds, so the UIDs tell apart what was made within one.
  const uids = topologies
    .filter(({ metadata }) => metadata.creationTimestamp === newest)
    .map(({ metadata }) => metadata.uid)
    .sort();
  const old = live?.spec.template.metadata?.annotations?.[AS_OF] ?? '';
  const stamp = (old.split('/')[0] ?? '') > newest ? old : `${newest}/${shortHash(uids)}`;
  return scheduler.spec.template.metadata?.annotations?.[AS_OF] === stamp
    ? scheduler
    : annotatePods(scheduler, { [AS_OF]: stamp });
}

/** Holds a caching scheduler back until every updater pod has written its node's object. */
export async function awaitTopologies(run: Run, scheduler: Workload, wait: WaitOptions): Promise<Workload> {
  const updaters = (await listUpdaters(run.api)).filter((updater) => !isTerminating(updater));
  await all(updaters.map((updater) => awaitRollout(run, updater, wait)));
  return stampTopology(run.api, scheduler);
}
