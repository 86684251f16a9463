import { isEqual, omit, pick } from 'es-toolkit';
import {
  componentOf,
  inventoryOf,
  isHistory,
  nameOf,
  poolOf,
  updatersOn,
  writerOf,
  type Item,
  type State,
} from './state.js';
import type { Command, Result } from './steps.js';

/** One run, and the cluster before and after it. */
export interface Run {
  readonly command: Command;
  readonly result: Result;
  readonly before: State;
  readonly after: State;
  /** The nodes that had two updater pods at some moment of the run. */
  readonly doubled: readonly string[];
}

export interface Violation {
  readonly kind: string;
  readonly details: readonly string[];
}

interface Change {
  readonly action: 'created' | 'changed' | 'deleted';
  readonly item: Item;
}

const UPDATERS = ['rte', 'nfd'];
const RTE_ONLY =
  /^(nodeTopologyPodsFingerprintMethod|k8stopoawareschedwg\/rte-update|topology\.node\.k8s\.io\/fingerprint)$/;

const installed = ({ objects, broken }: State) => [...objects, ...broken];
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
    else if (!isEqual(contentOf(was), contentOf(item))) changes.push({ action: 'changed', item });
  }
  return changes;
}

/** The components that a command may touch, by the manual. */
function componentsIn({ verb, components = [], pools, flags }: Command): string[] {
  const { updater, deploy } = (flags ?? {}) as {
    updater?: { type?: string };
    deploy?: { replaceUpdater?: boolean };
  };
  const updaters = verb === 'remove' && updater?.type ? [updater.type.toLowerCase()] : UPDATERS;
  const all = pools ? updaters : ['api', ...updaters, 'scheduler'];
  const named =
    components.length === 0
      ? all
      : components.flatMap((word) => (word === 'topology-updater' ? updaters : word));
  if (verb === 'remove') return named;
  const replaces = deploy?.replaceUpdater && named.some((name) => UPDATERS.includes(name));
  return ['api', ...named, ...(replaces ? UPDATERS : [])];
}

function isInScope({ action, item }: Change, { command, before }: Run): boolean {
  if (isHistory(item)) return true;
  const component = componentOf(item);
  if (!component || !componentsIn(command).includes(component)) return false;
  const { pools } = command;
  if (!pools || !UPDATERS.includes(component)) return true;
  const isNamed = (each: Item) => pools.includes(poolOf(each) ?? '');
  if (poolOf(item) || item.kind === 'DaemonSet') return isNamed(item);
  // What the pools share may change. Only a deploy may prune it while another pool still needs it.
  const needed = installed(before).some(
    (each) => each.kind === 'DaemonSet' && componentOf(each) === component && !isNamed(each),
  );
  return !needed || action !== 'deleted' || (command.verb === 'deploy' && !inventoryOf(item));
}

function outsideScope(run: Run): string[] {
  const { command, before, after } = run;
  const touchesUpdaters = componentsIn(command).some((name) => UPDATERS.includes(name));
  const lost = touchesUpdaters ? [] : before.topologies.filter((each) => !topologyOf(each, after));
  return [
    ...changesIn(run)
      .filter((change) => !isInScope(change, run))
      .map(describe),
    ...lost.map((each) => `deleted ${nameOf(each)}`),
  ];
}

function lostData(run: Run): string[] {
  const holdsData = ({ kind, data = {} }: Item) => kind === 'PersistentVolumeClaim' || 'theirs' in data;
  const survives = ({ metadata }: Item) =>
    run.after.objects.some((each) => each.metadata.uid === metadata.uid && holdsData(each));
  return run.command.deleteData
    ? []
    : run.before.objects.filter((each) => holdsData(each) && !survives(each)).map(nameOf);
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
function staleTopologies({ command, result, before, after }: Run): string[] {
  if (result.outcome !== 'done') return [];
  const ran = command.pools ? [] : result.objects.map(({ component }) => component);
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
  'data went without consent': lostData,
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

/** Old revisions are trimmed, and the NRTs have invariants of their own. */
export function checkReuse(run: Run): Violation[] {
  const deletions = effectsOf(run).filter(
    (each) => /^deleted (?!NodeResourceTopology)/.test(each) && !isOfHistory(each),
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
