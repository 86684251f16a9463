import { partition } from 'es-toolkit';
import { isFields, isList, valueAt } from '../../base/data.js';
import type { Api } from '../../kube/client/api.js';
import { DAEMON_SET, is } from '../../kube/kinds.js';
import { COMPONENT_LABEL, MANAGED_BY, NAME_LABEL } from '../../kube/labels.js';
import type { KubeObject } from '../../kube/objects.js';
import { commandLineOf } from '../../kube/pods.js';
import type { Container, Pod, Workload } from '../../kube/types.js';
import { type Updater, UPDATERS } from '../components/registry.js';
import { mountsPodResources, topologyWriters } from './renamed.js';

/** A workload's containers. An extra or a patch may be malformed, since the server has not validated it yet. */
function containersOf(workload: KubeObject): Container[] {
  const containers = valueAt(workload, ['spec', 'template', 'spec', 'containers']);
  return isList(containers) ? (containers.filter(isFields) as unknown as Container[]) : [];
}

function runs(container: Container, { updater: { program } }: Updater): boolean {
  // An image that is named after the program has it as its entry point.
  const entryPoint = !container.command && new RegExp(`(^|/)${program}([:@]|$)`).test(container.image ?? '');
  return (
    entryPoint ||
    commandLineOf(container).some((word) => !word.startsWith('-') && word.split('/').at(-1) === program)
  );
}

export function runsUpdater({ spec }: Pod): boolean {
  return UPDATERS.some((updater) => spec?.containers.some((container) => runs(container, updater)));
}

/**
 * Whether the labels show the DaemonSet to be tasd's own for this updater, whatever command a patch gave it. An extra
 * has the component's labels too, but its pods do not.
 */
function isMarkedAs(daemonSet: KubeObject, { name, appName }: Updater): boolean {
  const { labels = {} } = daemonSet.metadata;
  const podName = valueAt(daemonSet, ['spec', 'template', 'metadata', 'labels', NAME_LABEL]);
  const named = podName === appName || daemonSet.metadata.name === appName;
  return named && labels[MANAGED_BY] === 'tasd' && labels[COMPONENT_LABEL] === name;
}

/** Which updater a DaemonSet runs. tasd's own DaemonSet is recognised by its labels, any other by its command line. */
export function updaterIn(object: KubeObject): Updater | undefined {
  if (!is(object, DAEMON_SET)) return undefined;
  return (
    UPDATERS.find((updater) => isMarkedAs(object, updater)) ??
    UPDATERS.find((updater) => containersOf(object).some((container) => runs(container, updater)))
  );
}

export function isUpdater(object: KubeObject | undefined): object is Workload {
  return object !== undefined && updaterIn(object) !== undefined;
}

/** The value of one of an updater's flags. */
export function flagOf(daemonSet: Workload, name: string): string | undefined {
  const updater = updaterIn(daemonSet);
  const isMain = (container: Container) =>
    updater && (container.name === updater.updater.program || runs(container, updater));
  const words = containersOf(daemonSet).filter(isMain).flatMap(commandLineOf);
  return words.findLast((word) => new RegExp(`^--?${name}=`).test(word))?.split('=')[1];
}

/**
 * Every updater in the cluster, tasd's or not. An updater with a renamed binary is recognised by its mount of the
 * pod-resources socket and its right to write NRTs.
 */
export async function listUpdaters(api: Api): Promise<Workload[]> {
  const isNamed = (daemonSet: Workload) => updaterIn(daemonSet) !== undefined;
  // An extra is not taken for a renamed updater, although it may share the updater's account and mounts.
  const isExtra = ({ metadata }: Workload) => metadata.labels?.[MANAGED_BY] === 'tasd';
  const matching = (each: Workload) => isNamed(each) || (mountsPodResources(each) && !isExtra(each));
  const [named, others] = partition(await api.list<Workload>(DAEMON_SET, { matching }), isNamed);
  return [...named, ...(await topologyWriters(api, others))];
}
