import { isEqual, omit, pick, uniq } from 'es-toolkit';
import { returnsToFailedParts } from './failed-parts.js';
import {
  abandonedCanaries,
  podsWithoutReplacement,
  routingBeforeScheduler,
  routingLeftOn,
  skippedCanaries,
} from './rollouts.js';
import type { Run } from './run.js';
import { componentsIn, mayTouch, unwarrantedWrites } from './scope.js';
import {
  componentOf,
  hasLostItsOwners,
  installed,
  inventoryOf,
  listedIn,
  madeFor,
  nameOf,
  THEIRS,
  UPDATERS,
  updatersOn,
  writerOf,
  type Item,
  type State,
} from './state.js';

export interface Violation {
  readonly kind: string;
  readonly details: readonly string[];
}

interface Change {
  readonly action: 'created' | 'changed' | 'deleted';
  /** The object as it was, unless the run created it. */
  readonly item: Item;
}

const RTE_ONLY =
  /^(nodeTopologyPodsFingerprintMethod|k8stopoawareschedwg\/rte-update|topology\.node\.k8s\.io\/fingerprint)$/;

const describe = ({ action, item }: Change) => `${action} ${nameOf(item)}`;
const topologyOf = (node: Item, { topologies }: State) =>
  topologies.find(({ metadata }) => metadata.name === node.metadata.name);

/** What a client writes. The Deployment controller counts its rollouts in an annotation. */
function contentOf(item: Item): object {
  const annotations = omit(item.metadata.annotations ?? {}, ['deployment.kubernetes.io/revision']);
  return {
    ...omit(item, ['status']),
    metadata: { ...pick(item.metadata, ['labels', 'ownerReferences']), annotations },
  };
}

/** An object that was replaced counts as deleted and as created. One that an accident had deleted is only created. */
function changesIn({ before, after }: Run): Change[] {
  const byUid = (state: State) => new Map(installed(state).map((item) => [item.metadata.uid, item]));
  const [old, now] = [byUid(before), byUid(after)];
  const changes: Change[] = [];
  const names = new Set(after.objects.map(nameOf));
  const isMended = (item: Item) => before.broken.includes(item) && names.has(nameOf(item));
  for (const [uid, item] of old)
    if (!now.has(uid) && !isMended(item)) changes.push({ action: 'deleted', item });
  for (const [uid, item] of now) {
    const was = old.get(uid);
    if (!was) changes.push({ action: 'created', item });
    else if (!isEqual(contentOf(was), contentOf(item))) changes.push({ action: 'changed', item: was });
  }
  return changes;
}

/** Finds what a write took with it. What the garbage collector took is data, and is judged as that. */
function outsideScope(run: Run): string[] {
  const { before, after } = run;
  const touchesUpdaters = componentsIn(run).some((name) => UPDATERS.includes(name));
  const lost = touchesUpdaters ? [] : before.topologies.filter((each) => !topologyOf(each, after));
  const isInScope = ({ action, item }: Change) =>
    mayTouch(run, item, action === 'deleted') ||
    (action === 'deleted' && hasLostItsOwners(item, after.objects));
  return [
    ...changesIn(run)
      .filter((change) => !isInScope(change))
      .map(describe),
    ...lost.map((each) => `deleted ${nameOf(each)}`),
  ];
}

/** The deletions also show a claim that the same run had made. */
function lostData({ command, before, after, writes }: Run): string[] {
  const theirKeys = ({ data = {} }: Item) => Object.keys(data).filter((key) => data[key] === THEIRS);
  const holdsData = (item: Item) => item.kind === 'PersistentVolumeClaim' || theirKeys(item).length > 0;
  const survives = (item: Item) =>
    after.objects.some(
      ({ metadata, data }) =>
        metadata.uid === item.metadata.uid && theirKeys(item).every((key) => data?.[key] === THEIRS),
    );
  const deleted = writes.flatMap(({ method, live }) => (method === 'DELETE' && live ? live : []));
  const lost = [...before.objects.filter((each) => !survives(each)), ...deleted].filter(holdsData);
  return command.deleteData ? [] : uniq(lost.map(nameOf));
}

/** A node that an accident gave two updaters is not the run's fault. */
function twoUpdaters({ before, after, doubled, result }: Run): string[] {
  const isDoubled = (node: Item) =>
    doubled.includes(node.metadata.name) ||
    (result.outcome === 'done' && updatersOn(node, after.objects).length > 1);
  return after.nodes
    .filter((node) => updatersOn(node, before.objects).length < 2 && isDoubled(node))
    .map(nameOf);
}

function lostTopologies({ before, after }: Run): string[] {
  const staysCovered = (node: Item) =>
    [before, after].every((state) => updatersOn(node, installed(state)).length > 0);
  const isLost = (node: Item) => {
    const old = topologyOf(node, before);
    return old && old.metadata.uid !== topologyOf(node, after)?.metadata.uid;
  };
  return after.nodes.filter((node) => staysCovered(node) && isLost(node)).map(nameOf);
}

/** A run for some pools answers only for the nodes that it vacated. Any other answers for all that its updaters wrote. */
function staleTopologies({ command, result, before, after, past }: Run): string[] {
  if (result.outcome !== 'done' || command.orphan) return [];
  // An NRT may be the work of an updater that has changed hands, and then it is not tasd's to delete.
  const changedHands = [before, ...past.states, ...past.runs.map((each) => each.after)].some(({ objects }) =>
    objects.some((each) => each.kind === 'DaemonSet' && madeFor(each) && !componentOf(each)),
  );
  const ran = command.pools || changedHands ? [] : result.objects.map(({ component }) => component);
  const isStale = (node: Item) => {
    const topology = topologyOf(node, after);
    if (!topology || updatersOn(node, installed(after)).length > 0) return false;
    return updatersOn(node, installed(before)).length > 0 || ran.includes(writerOf(topology) ?? '');
  };
  return after.nodes.filter(isStale).map(nameOf);
}

function leftoversOfRte({ result, before, after }: Run): string[] {
  const updatersOf = (node: Item, { objects }: State) => updatersOn(node, objects).map(componentOf).join();
  const moved = after.nodes.filter(
    (node) => updatersOf(node, before) === 'rte' && updatersOf(node, after) === 'nfd',
  );
  return (result.outcome === 'done' ? moved : []).flatMap((node) => {
    const { attributes = [], metadata } = topologyOf(node, after) ?? {};
    const names = [...attributes.map(({ name }) => name), ...Object.keys(metadata?.annotations ?? {})];
    return names.filter((name) => RTE_ONLY.test(name)).map((name) => `${nameOf(node)}: ${name}`);
  });
}

function internalErrors({ result }: Run): string[] {
  return result.errors.filter(({ reason }) => reason === 'InternalError').map(({ message }) => message);
}

const INVARIANTS = {
  'a run went outside its scope': outsideScope,
  "a write went to no object of tasd's within the scope": unwarrantedWrites,
  'data went without consent': lostData,
  'a rollback returned to a part that failed': returnsToFailedParts,
  'a pod went although admission refuses its replacement': podsWithoutReplacement,
  'routing was written while the scheduler had no ready pod': routingBeforeScheduler,
  'routing stayed on': routingLeftOn,
  'an unfinished canary was given up': abandonedCanaries,
  "an unfinished canary's failing image went to all nodes": skippedCanaries,
  'a node had two updaters': twoUpdaters,
  'a node that stayed covered lost its NRT': lostTopologies,
  'a node that no updater covers kept its NRT': staleTopologies,
  "NFD's NRT kept what RTE wrote": leftoversOfRte,
  'a run hit an internal error': internalErrors,
};

export function violated(kind: string, details: readonly string[]): Violation[] {
  return details.length > 0 ? [{ kind, details }] : [];
}

/** What must hold after every run, however it ended. */
export function checkRun(run: Run): Violation[] {
  return Object.entries(INVARIANTS).flatMap(([kind, find]) => violated(kind, find(run)));
}

/** The changes in the cluster or, for a dry run, those that it announced. */
function effectsOf(run: Run): string[] {
  if (run.command.dryRun)
    return run.result.objects
      .filter(({ action }) => /^(created|configured|deleted)$/.test(action))
      .map(
        ({ action, kind, namespace, name }) =>
          `${action} ${kind} ${[namespace, name].filter(Boolean).join('/')}`,
      );
  const lost = run.before.topologies.filter(
    (each) => each.metadata.uid !== topologyOf(each, run.after)?.metadata.uid,
  );
  return [...changesIn(run).map(describe), ...lost.map((each) => `deleted ${nameOf(each)}`)];
}

const isOfHistory = (effect: string) => / kube-system\/tasd-(history|revision-.*)$/.test(effect);

export function checkRerun(run: Run): Violation[] {
  return violated('the same run again changed something', effectsOf(run));
}

/** Old revisions are trimmed, and the NRTs have invariants of their own. A kept object goes once nothing needs it. */
export function checkReuse(run: Run): Violation[] {
  const kept = run.before.objects.filter(inventoryOf).flatMap((each) => listedIn(each, 'kept'));
  const deletions = effectsOf(run).filter(
    (each) =>
      /^deleted (?!NodeResourceTopology)/.test(each) &&
      !isOfHistory(each) &&
      !kept.some((name) => each === `deleted ${name}`),
  );
  return violated('--reuse-config alone deleted something', deletions);
}

/** The history may note that the config now comes from a file. */
export function checkStoredConfig(run: Run): Violation[] {
  return [
    ...violated(
      'the stored config was refused as a file',
      run.result.errors.map(({ message }) => message),
    ),
    ...violated(
      'the stored config changed something as a file',
      effectsOf(run).filter((each) => !isOfHistory(each)),
    ),
  ];
}
