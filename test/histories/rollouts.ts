// Judges the order of a run: what may go down or be sent somewhere, and when.
import { uniqBy } from 'es-toolkit';
import { type Run, workloadsSentBy } from './run.js';
import { componentsIn } from './scope.js';
import {
  componentOf,
  failingImageOf,
  isOnTrial,
  isReady,
  isRefused,
  isWorkload,
  type Item,
  nameOf,
  type Pod,
  type State,
  updatersOn,
} from './state.js';
import { settingsOf } from './steps.js';

const successorOf = ({ metadata }: Item, { objects }: State) =>
  objects.find((each) => each.metadata.uid === metadata.uid);

/** The scheduler that a routing policy sends pods to. A paused policy names none. */
function routesTo({ kind, metadata }: Item): string | undefined {
  return kind === 'MutatingAdmissionPolicy' ? metadata.annotations?.['tasd/scheduler-name'] : undefined;
}

/** The running pods that a run took down, although the admission policy refuses each pod that could follow them. */
export function podsWithoutReplacement(run: Run): string[] {
  const { command, before, after } = run;
  if (command.verb === 'remove') return [];
  // A later write to a workload undoes the first, and so is not what the pod was taken down for.
  const wanted = uniqBy([...workloadsSentBy(run), ...after.objects.filter(isWorkload)], nameOf);
  const replacementsOf = ({ metadata, spec }: Pod) =>
    metadata.ownerReferences?.[0]?.kind === 'ReplicaSet'
      ? wanted.filter(({ kind }) => kind === 'Deployment')
      : before.nodes
          .filter((node) => node.metadata.name === spec?.nodeName)
          .flatMap((node) => updatersOn(node, wanted));
  const isLost = (pod: Pod) => {
    const stays = after.pods.some(
      ({ metadata }) => metadata.uid === pod.metadata.uid && !metadata.deletionTimestamp,
    );
    const replacements = replacementsOf(pod);
    return !stays && replacements.length > 0 && replacements.every((each) => isRefused(each, before.objects));
  };
  return before.pods.filter(isReady).filter(isLost).map(nameOf);
}

/** A run that undoes itself may put back the policy that it found, whatever state the scheduler is in. */
export function routingBeforeScheduler({ writes, before, result }: Run): string[] {
  const restores = (policy: Item) =>
    result.outcome !== 'done' && before.objects.some((each) => routesTo(each) === routesTo(policy));
  return writes.flatMap(({ sent, schedulerWasReady }) =>
    sent && routesTo(sent) && !schedulerWasReady && !restores(sent) ? nameOf(sent) : [],
  );
}

/** The routing policy that outlasts the scheduler's removal, or a deploy that turns routing off. */
export function routingLeftOn(run: Run): string[] {
  const { command, result, after } = run;
  const endsIt = command.verb === 'remove' || settingsOf(command).routing?.enabled === false;
  const isNamed = command.verb === 'deploy' && command.components?.includes('routing');
  if (result.outcome !== 'done' || command.dryRun || !endsIt || isNamed) return [];
  const own = after.objects.filter((each) => componentsIn(run).includes(componentOf(each) ?? ''));
  return own.filter(routesTo).map(nameOf);
}

/** The DaemonSets that tasd gave up while a canary still held their rollout back. */
export function abandonedCanaries({ before, after }: Run): string[] {
  return before.objects
    .filter((each) => {
      const now = successorOf(each, after);
      return now && isOnTrial(now) && componentOf(each) && !componentOf(now);
    })
    .map(nameOf);
}

/** The DaemonSets on which a deploy ended a canary by sending its failing image to all nodes. */
export function skippedCanaries({ command, before, after }: Run): string[] {
  const isTried = (set: Item) =>
    isOnTrial(set) &&
    before.pods.some(({ metadata }) => metadata.ownerReferences?.[0]?.uid === set.metadata.uid);
  const wentToAll = (set: Item) => {
    const now = successorOf(set, after);
    return now && !isOnTrial(now) && failingImageOf(set) && failingImageOf(now) === failingImageOf(set);
  };
  return command.verb === 'deploy' ? before.objects.filter(isTried).filter(wentToAll).map(nameOf) : [];
}
