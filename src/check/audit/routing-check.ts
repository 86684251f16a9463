// Checks whether a workload's pods use the scheduler that checks zones, and says how to make them use it.

import { upperFirst } from 'es-toolkit';
import { command } from '../../base/command.js';
import { DEPLOYMENT, JOB } from '../../kube/kinds.js';
import { matchesSelector } from '../../kube/placement.js';
import type { Routing } from '../../kube/routing-policy.js';
import type { PodShape } from '../../stack/snapshot/pod-index.js';
import type { NamespaceRecord } from '../../stack/snapshot/workloads.js';
import type { Subject } from './subjects.js';
import { verdict, type Verdict } from './verdict.js';

/** What is known about the NUMA-aware schedulers, and about how pods are routed to them. */
export interface Routes {
  /** The names of the schedulers that check zones. */
  readonly profiles: readonly string[];
  /** False if no scheduler is installed. `profiles` then holds the name that the config would give it. */
  readonly installed: boolean;
  readonly routing?: Routing;
  readonly namespaces: ReadonlyMap<string, NamespaceRecord>;
}

function restartOf({ kind, name, namespace, onDelete }: Subject): string {
  if (onDelete) return 'delete its pods one by one';
  if (kind === DEPLOYMENT.kind || kind === 'StatefulSet')
    return `run "${command`kubectl rollout restart ${`${kind.toLowerCase()}/${name}`} -n ${namespace}`}"`;
  return kind.endsWith(JOB.kind) ? 'wait for its next run' : 'have its pods created again';
}

/**
 * Warns if a workload does not use a scheduler that checks zones.
 * The shape is that of one of its pods, or of its pod template if it has no pod.
 */
export function checkRouting(subject: Subject, { spec }: PodShape, routes: Routes): Verdict[] {
  const { profiles, installed, routing } = routes;
  const { namespace, pods } = subject;
  const { schedulerName = 'default-scheduler' } = spec;
  const optedOut = subject.unrouted ?? pods.some(({ unrouted }) => unrouted);
  if (profiles.includes(schedulerName) || subject.isDaemon || optedOut) return [];

  const notRouted = (message: string, hint: string) => [verdict(undefined, 'NotRouted', message, hint)];
  const setName = `Set its schedulerName to ${profiles[0] ?? ''}`;
  if (schedulerName !== 'default-scheduler')
    return notRouted(`uses the scheduler ${schedulerName}`, `${setName}, unless that one checks zones too.`);
  const message = 'uses the default scheduler';
  if (!routing)
    return notRouted(
      message,
      `${installed ? '' : `Run "${command`tasd deploy`}". `}${setName}, or run "${command`tasd deploy routing --reuse-config`}".`,
    );

  const labels = routes.namespaces.get(namespace)?.labels ?? {};
  if (matchesSelector(routing.namespaceSelector, labels))
    return pods.length > 0
      ? notRouted('needs a restart to be routed', `${upperFirst(restartOf(subject))}.`)
      : [];
  const optIn = Object.entries(routing.namespaceSelector.matchLabels ?? {})
    .map((pair) => pair.join('='))
    .join(' ');
  const run = command`kubectl label namespace ${namespace}`;
  return notRouted(message, `Run "${run} ${optIn}"${pods.length > 0 ? `, then ${restartOf(subject)}` : ''}.`);
}
