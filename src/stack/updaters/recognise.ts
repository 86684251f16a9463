import { all, UsageError } from '../../base/problem.js';
import {
  readSchedulerSettings,
  type SchedulerSettings,
} from '../../components/parts/scheduler-configuration.js';
import type { Updater } from '../../config/components.js';
import type { Api } from '../../kube/client/api.js';
import { CONFIG_MAP, DAEMON_SET, DEPLOYMENT, is } from '../../kube/kinds.js';
import { type Kind, type KubeObject, managersOf } from '../../kube/objects.js';
import type { ConfigMap, Container, Node, Workload } from '../../kube/types.js';

/** The binaries' names, which are also their field managers. */
const PROGRAMS: Record<Updater, string> = { rte: 'resource-topology-exporter', nfd: 'nfd-topology-updater' };

export interface Scheduler {
  readonly deployment: Workload;
  readonly settings: SchedulerSettings;
}

/** What is in the cluster besides a plan's own objects. */
export interface Surroundings {
  readonly nodes: readonly Node[];
  readonly updaters: readonly Workload[];
  /** Read only when fingerprints are off. */
  readonly schedulers: readonly Scheduler[];
}

function wordsOf({ command = [], args = [] }: Container): string[] {
  return [...command, ...args].flatMap((part) => part.split(/\s+/));
}

function programOf(container: Container): Updater | undefined {
  const runs = (program: string) =>
    wordsOf(container).some((word) => !word.startsWith('-') && word.split('/').at(-1) === program);
  // RTE is its image's entry point. NFD's image holds several programs, so it proves nothing.
  const entryPoint =
    !container.command && /(^|\/)resource-topology-exporter([:@]|$)/.test(container.image ?? '');
  return runs(PROGRAMS.rte) || entryPoint ? 'rte' : runs(PROGRAMS.nfd) ? 'nfd' : undefined;
}

/** Which updater an object runs, whoever installed it. */
export function updaterIn(object: KubeObject): Updater | undefined {
  if (!is(object, DAEMON_SET)) return undefined;
  return (object as Partial<Workload>).spec?.template.spec.containers.map(programOf).find(Boolean);
}

/** The value of one of an updater's flags. */
export function flagOf(updater: Workload, name: string): string | undefined {
  const words = updater.spec.template.spec.containers.filter(programOf).flatMap(wordsOf);
  return words.findLast((word) => new RegExp(`^--?${name}=`).test(word))?.split('=')[1];
}

/** Which updater last wrote a NodeResourceTopology, and when. */
export function writerOf(topology: KubeObject): { updater: Updater; time: string } | undefined {
  const entries = (topology.metadata.managedFields ?? []).toSorted((a, b) =>
    (a.time ?? '').localeCompare(b.time ?? ''),
  );
  const last = entries.findLast(({ manager }) => manager === PROGRAMS.rte || manager === PROGRAMS.nfd);
  return last && { updater: last.manager === PROGRAMS.rte ? 'rte' : 'nfd', time: last.time ?? '' };
}

/** Whether the object is one that the other kind of updater left, and this one has not touched. */
export function isLeftByOther(topology: KubeObject, updater: Updater): boolean {
  return writerOf(topology) !== undefined && !managersOf(topology).includes(PROGRAMS[updater]);
}

/** Keeps of a NodeResourceTopology's metadata what tells its age, owner and writer. */
export function slimTopology<T extends KubeObject>(topology: T): T {
  const managedFields = topology.metadata.managedFields?.map(({ manager, time }) => ({ manager, time }));
  return { ...topology, metadata: { ...topology.metadata, annotations: undefined, managedFields } };
}

/** Lists the objects that `matches`, without holding all the others in memory. */
export async function listMatching<T extends KubeObject>(
  api: Api,
  kind: Kind,
  matches: (object: T) => boolean,
  fields?: string,
): Promise<T[]> {
  const passed = { metadata: { name: '' } } as T;
  return (await api.list<T>(kind, { fields, slim: (object) => (matches(object) ? object : passed) })).filter(
    (object) => object !== passed,
  );
}

/** Every updater in the cluster, tasd's or not. */
export function listUpdaters(api: Api): Promise<Workload[]> {
  return listMatching<Workload>(api, DAEMON_SET, (daemonSet) => updaterIn(daemonSet) !== undefined);
}

/** Every Deployment that runs a scheduler with the NUMA plugin, tasd's or not. */
export async function listSchedulers(api: Api): Promise<Scheduler[]> {
  const candidates = await listMatching<Workload>(api, DEPLOYMENT, ({ spec }) =>
    spec.template.spec.containers.some((container) =>
      /schedul/i.test([container.name, container.image, ...wordsOf(container)].join(' ')),
    ),
  );
  const read = async (deployment: Workload, name: string) => {
    const configMap = await api.get<ConfigMap>({
      ...CONFIG_MAP,
      namespace: deployment.metadata.namespace,
      name,
    });
    try {
      const settings = configMap && readSchedulerSettings(configMap);
      return settings ? [{ deployment, settings }] : [];
    } catch (error) {
      // A scheduler whose config does not parse cannot be running.
      if (error instanceof UsageError) return [];
      throw error;
    }
  };
  const mounted = (deployment: Workload) =>
    deployment.spec.template.spec.volumes?.flatMap(({ configMap }) => configMap?.name ?? []) ?? [];
  return (
    await all(candidates.flatMap((deployment) => mounted(deployment).map((name) => read(deployment, name))))
  ).flat();
}
