import { groupBy } from '../base/data.js';
import { all, Failure } from '../base/problem.js';
import { nameNodes } from '../base/text.js';
import { COMPONENTS } from '../config/components.js';
import { configFrom } from '../config/load.js';
import { Inventory } from '../engine/state/inventory.js';
import { borrowedApiHealth, componentHealth, type ComponentStatus } from '../health/checks/components.js';
import { caution, fault, type Finding, nodeFindings } from '../health/checks/nodes.js';
import { schedulingFindings } from '../health/checks/scheduling.js';
import { type Snapshot, snapshotCluster } from '../health/snapshot/snapshot.js';
import { isWorker } from '../kube/nodes.js';
import { isTerminating, isTrue } from '../kube/objects.js';
import { runsDaemon, selects } from '../kube/placement.js';
import { listPods, nodeOf } from '../kube/pods.js';
import type { Workload } from '../kube/types.js';
import { readKubelets } from '../kubelet/sources.js';
import { hasRecord } from '../maintenance/record.js';
import { listSchedulers, listUpdaters, type Scheduler } from '../stack/updaters/recognise.js';
import { inCluster, type Options, recorderFor, type Report, reportOf, type Session } from './session.js';

/** `ok` means healthy. `errors` holds what could not be checked, and `findings` what is wrong. */
export interface StatusReport extends Report {
  readonly components: readonly ComponentStatus[];
  readonly findings: readonly Finding[];
}

async function fleetFindings(
  { api, recorder }: Session,
  { nodes, topologies }: Snapshot,
  updaters: readonly Workload[],
  schedulers: readonly Scheduler[],
): Promise<Finding[]> {
  const publishing = nodes
    .filter((node) => topologies.has(node.metadata.name) && isTrue(node, 'Ready'))
    .map(({ metadata }) => metadata.name);
  const [podLists, { configs, unread }] = await all([
    all(updaters.map((updater) => listPods(api, updater))),
    readKubelets(api, recorder, publishing),
  ]);
  for (const group of groupBy(unread, ([, { message }]) => message).values()) {
    const [[[, cause]], names] = [group, group.map(([node]) => node)];
    recorder.fail(
      new Failure({
        ...cause,
        message: `The policy of ${nameNodes(names)} could not be checked. ${cause.message}`,
        nodes: names,
      }),
    );
  }
  const pods = new Map(
    podLists
      .flat()
      .filter((pod) => !isTerminating(pod))
      .map((pod) => [nodeOf(pod), pod]),
  );
  const specs = updaters.map(({ spec }) => spec.template.spec);
  const strategy = schedulers[0]?.settings.scoring.type ?? 'LeastAllocated';
  const known = new Set(nodes.map(({ metadata }) => metadata.name));
  return [
    ...nodes.flatMap((node) => {
      const { name } = node.metadata;
      const exposed =
        isWorker(node) &&
        specs.length > 0 &&
        (schedulers.length > 0 || specs.some((spec) => selects(spec, node)));
      const served = specs.some((spec) => runsDaemon(spec, node));
      return nodeFindings({
        node,
        topology: topologies.get(name),
        kubelet: configs.get(name),
        pod: pods.get(name),
        served,
        exposed,
        strategy,
      });
    }),
    ...nodes
      .filter(hasRecord)
      .map(({ metadata }) =>
        caution(
          'UnfinishedMaintenance',
          'Its maintenance is unfinished.',
          'Run "tasd maintain NODE" to go on, or add --abort.',
          metadata.name,
        ),
      ),
    ...[...topologies.keys()]
      .filter((name) => !known.has(name))
      .map((name) =>
        caution(
          'NoSuchNode',
          'Its NodeResourceTopology outlived the node.',
          'Delete it: kubectl delete noderesourcetopology NODE',
          name,
        ),
      ),
  ];
}

async function examine(session: Session): Promise<Pick<StatusReport, 'components' | 'findings'>> {
  const { api } = session;
  const inventories = (await all(COMPONENTS.map((component) => Inventory.read(api, component)))).filter(
    ({ exists }) => exists,
  );
  if (inventories.length === 0) {
    return {
      components: [],
      findings: [
        fault(
          'NotInstalled',
          'tasd has installed nothing in this cluster.',
          'Run "tasd deploy --wait", with --adopt to take over an earlier install.',
        ),
      ],
    };
  }
  const borrowed = inventories.some(({ component }) => component === 'api') ? [] : [borrowedApiHealth(api)];
  const [health, snapshot, updaters, schedulers] = await all([
    all([...borrowed, ...inventories.map((inventory) => componentHealth(api, inventory))]),
    snapshotCluster(api),
    listUpdaters(api),
    listSchedulers(api),
  ]);
  const others = await all([
    fleetFindings(session, snapshot, updaters, schedulers),
    schedulingFindings(api, schedulers, [...snapshot.topologies.values()]),
  ]);
  const blind =
    schedulers.length > 0 && updaters.length === 0
      ? [
          fault(
            'NoUpdater',
            'No updater runs, so the scheduler has nothing to go by.',
            'Run "tasd deploy rte --wait".',
          ),
        ]
      : [];
  return {
    components: health.map(({ status: each }) => each),
    findings: [...health.flatMap(({ findings }) => findings), ...blind, ...others.flat()],
  };
}

/** Says whether the installed stack works, and how to put right what does not. */
export async function status(options: Options = {}): Promise<StatusReport> {
  const recorder = recorderFor(options);
  let found: Pick<StatusReport, 'components' | 'findings'> = { components: [], findings: [] };
  const context = await inCluster(options, configFrom(options.config), recorder, async (session) => {
    found = await examine(session);
  });
  return {
    ...reportOf(recorder, context),
    ...found,
    ok: recorder.ok && found.findings.every(({ severity }) => severity !== 'error'),
  };
}
