import { all } from '../../base/problem.js';
import { count } from '../../base/text.js';
import { type Updater, UPDATERS } from '../../config/components.js';
import type { Removal, Run } from '../../engine/model.js';
import { awaitGone } from '../../engine/wait/gone.js';
import { hasCode, when } from '../../kube/client/errors.js';
import { TOPOLOGY } from '../../kube/kinds.js';
import { listNodes } from '../../kube/nodes.js';
import { isTerminating, type KubeObject, refOf } from '../../kube/objects.js';
import { serves } from '../../kube/placement.js';
import type { Workload } from '../../kube/types.js';
import { listUpdaters, slimTopology, updaterIn, writerOf } from './recognise.js';

export interface SweepOptions {
  readonly keepTopology: boolean;
  readonly preview: boolean;
}

/** Another install of the same updater writes under the same manager, so its nodes and its time rule it out. */
async function writtenBy(
  { api }: Run,
  updater: Updater,
  daemonSets: readonly Workload[],
  since: string,
): Promise<KubeObject[]> {
  const [topologies, updaters] = await all([
    api.list(TOPOLOGY, { metadataOnly: true, slim: slimTopology }),
    listUpdaters(api),
  ]);
  const others = updaters.filter(
    ({ metadata }) => !daemonSets.some((own) => own.metadata.uid === metadata.uid),
  );
  const candidates = topologies.filter((topology) => writerOf(topology)?.updater === updater);
  const isRecent = (topology: KubeObject) => (writerOf(topology)?.time ?? '') >= since;
  if (others.length === 0 && candidates.every(isRecent)) return candidates;

  const nodes = new Map((await listNodes(api)).map((node) => [node.metadata.name, node]));
  return candidates.filter((topology) => {
    const node = nodes.get(topology.metadata.name);
    const servedBy = (workloads: readonly Workload[]) =>
      node !== undefined && workloads.some((workload) => serves(workload, node));
    return !servedBy(others) && (isRecent(topology) || servedBy(daemonSets));
  });
}

/** NFD makes its namespace the owner, and the garbage collector would take the object with that. */
async function disown({ api }: Run, read: KubeObject): Promise<void> {
  for (let live: KubeObject | undefined = read; live; live = await api.get(refOf(read))) {
    const owners = live.metadata.ownerReferences ?? [];
    if (!owners.some(({ kind }) => kind === 'Namespace')) return;
    try {
      await api.patch(live, {
        metadata: { ownerReferences: owners.filter(({ kind }) => kind !== 'Namespace') },
      });
      return;
    } catch (error) {
      if (!hasCode(error, 404, 409)) throw error;
    }
  }
}

async function sweepUpdater(
  run: Run,
  updater: Updater,
  removal: Removal,
  { keepTopology, preview }: SweepOptions,
): Promise<void> {
  const { api, recorder } = run;
  const inventory = removal.ending.find(({ component }) => component === updater);
  const daemonSets = removal.targets
    .map(({ live }) => live)
    .filter((live): live is Workload => updaterIn(live) === updater);
  if ((!inventory && daemonSets.length === 0) || (keepTopology && (updater === 'rte' || preview))) return;
  // A pod that still runs would write its object again.
  if (!preview) await awaitGone(run, daemonSets.filter(isTerminating));

  const [since = ''] = [inventory?.since, ...daemonSets.map(({ metadata }) => metadata.creationTimestamp)]
    .filter(Boolean)
    .sort();
  const topologies = await writtenBy(run, updater, daemonSets, since);
  let done = 0;
  await recorder.track(count(topologies.length, 'NodeResourceTopology object'), (report) =>
    all(
      topologies.map(async (topology) => {
        if (keepTopology) return disown(run, topology);
        const deleted = preview || (await api.delete(topology).then(() => true, when([409], false)));
        if (deleted) recorder.record(updater, topology, 'deleted');
        if (++done % 100 === 0) report(`deleted ${done}/${topologies.length}`);
      }),
    ),
  );
}

/** Deletes the NodeResourceTopology objects that the removed updaters wrote, once their pods are gone. */
export async function sweepTopologies(run: Run, removal: Removal, options: SweepOptions): Promise<void> {
  await all(UPDATERS.map((updater) => sweepUpdater(run, updater, removal, options)));
}
