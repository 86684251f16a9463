import { compact, uniq } from 'es-toolkit';
import { isDeepStrictEqual } from 'node:util';
import { command } from '../../base/command.js';
import { canonical } from '../../base/data.js';
import { all } from '../../base/errors.js';
import type { Fact } from '../../base/fact.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { nameNodes, nameSome } from '../../base/text.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import type { Api } from '../../kube/client/api.js';
import { ifAllowed } from '../../kube/client/errors.js';
import { CONFIG_MAP, is, NODE, POD } from '../../kube/kinds.js';
import { namesOf } from '../../kube/nodes.js';
import { isTerminating, keyOf, type KubeObject } from '../../kube/objects.js';
import {
  ARCH,
  daemonBarringTaints,
  OS,
  type Placement,
  requiring,
  selects,
  termsOf,
} from '../../kube/placement.js';
import type { Node, Pod, PodSpec } from '../../kube/types.js';
import { mayUse, readSchedulerSettings, type SchedulerSettings } from '../../stack/schedulers/settings.js';
import { isUpdater } from '../../stack/updaters/recognise.js';
import { type StackChange, wantedIn } from '../pipeline/stack-change.js';
import { describeUser, isNoProbe, listControllers, podsOfProfile, podSpecOf } from './stranded.js';

// The scheduler uses only the nodes that an updater is meant for. A run that narrows this set of nodes may leave pods
// with no node.

/** A change to the nodes that the scheduler may use, with the pods and controllers that name the scheduler. */
export interface Narrowing {
  readonly before: SchedulerSettings;
  readonly after: SchedulerSettings;
  readonly users: Fact<readonly KubeObject[]>;
}

function settingsIn(objects: readonly (KubeObject | undefined)[]): SchedulerSettings | undefined {
  const configMaps = compact(objects).filter((object) => is(object, CONFIG_MAP));
  return configMaps.map(readSchedulerSettings).find(Boolean);
}

function slimPod({ apiVersion, kind, metadata, spec }: Pod): Pod {
  const { nodeName, nodeSelector, affinity, tolerations } = spec ?? {};
  const containers = (spec?.containers ?? []).map(({ name, resources }) => ({ name, resources }));
  const placing = { nodeName, nodeSelector, affinity, tolerations, containers };
  return {
    apiVersion,
    kind,
    metadata: { ...metadata, annotations: undefined, managedFields: undefined },
    spec: placing,
  };
}

/**
 * Reads how the run changes the nodes that the scheduler may use, and who uses the scheduler. Returns undefined if the
 * run leaves these nodes as they are, or lets the scheduler use every node.
 */
export async function readNarrowing(api: Api, { changes, prune }: ChangeSet): Promise<Narrowing | undefined> {
  const own = changes.filter(({ waitable, verb }) => waitable.component === 'scheduler' && verb !== 'none');
  const leaving = prune.targets.filter(({ component }) => component === 'scheduler');
  const before = settingsIn([...own, ...leaving].map(({ live }) => live));
  const after = before && settingsIn(own.map(({ manifest }) => manifest));
  if (!before || !after?.addedAffinity || isDeepStrictEqual(after.addedAffinity, before.addedAffinity))
    return undefined;
  const lists = all([
    api.list<Pod>(POD, { fields: podsOfProfile(after.profile), slim: slimPod, matching: isNoProbe }),
    listControllers(api, after.profile),
  ]);
  return { before, after, users: await ifAllowed(lists.then((found) => found.flat())) };
}

/**
 * Makes up the nodes that an autoscaler might add for a pod. Each label value that the pod allows is on at least one of
 * these nodes.
 */
function nodesFor(placement: Placement, ofPool: Node['metadata']['labels'] = {}): Node[] {
  return termsOf(placement).flatMap(({ matchExpressions = [] }) => {
    const choices = matchExpressions.flatMap(({ key, operator, values = [] }) =>
      operator === 'In' ? values.map((value) => [key, value] as const) : [],
    );
    const usual = { [OS]: 'linux', [ARCH]: 'amd64', ...ofPool, ...Object.fromEntries(choices) };
    return [usual, ...choices.map(([key, value]) => ({ ...usual, [key]: value }))].map((labels) => ({
      apiVersion: NODE.apiVersion,
      kind: NODE.kind,
      metadata: { name: '', labels },
    }));
  });
}

/**
 * Whether the node has each kind of device that the pod asks for. A device is an extended resource, so it is among the
 * limits and has a domain in its name.
 */
function hasDevices({ containers = [] }: Partial<PodSpec>, { status }: Node): boolean {
  return containers
    .flatMap(({ resources }) => Object.entries(resources?.limits ?? {}))
    .every(([name, amount]) => !name.includes('/') || amount === '0' || name in (status?.capacity ?? {}));
}

/**
 * Refuses a run after which the scheduler would avoid a node that runs one of its pods, or would avoid every node that
 * a workload can use.
 */
export function guardNarrowing(
  { changeSet, nodes }: StackChange,
  narrowing: Narrowing | undefined,
): Finding[] {
  if (!narrowing) return [];
  const { before, after, users } = narrowing;
  const isLost = (node: Node) => mayUse(before, node) && !mayUse(after, node);
  const lost = new Set(namesOf(nodes.filter(isLost)));
  const more = { liftedBy: '--allow-stranded', nodes: [...lost] };
  if (!users.known) {
    const message = `The scheduler would no longer use ${nameNodes([...lost])}, and tasd cannot tell whether pods need them. ${users.cause?.message ?? ''}`;
    return lost.size > 0
      ? [fault('Stranded', message, 'Have that right granted, or pass --allow-stranded.', more)]
      : [];
  }

  const emptyPools = termsOf({ affinity: { nodeAffinity: before.addedAffinity } })
    .map((term) => ({ affinity: { nodeAffinity: requiring([term]) } }))
    .filter((pool) => !nodes.some((node) => selects(pool, node)))
    .flatMap((pool) => nodesFor(pool));
  const isShutOut = (placement: Partial<PodSpec>) => {
    if (placement.nodeName) return lost.has(placement.nodeName);
    const fitting = nodes.filter(
      (node) =>
        selects(placement, node) &&
        daemonBarringTaints(placement, node).length === 0 &&
        hasDevices(placement, node),
    );
    const usable = fitting.filter((node) => mayUse(before, node));
    if (usable.length > 0) return usable.every(isLost);
    // A workload with no usable node relies on a pool that is scaled to zero. That may be any pool that it selects.
    const ofEmptyPools = emptyPools.flatMap(({ metadata }) => nodesFor(placement, metadata.labels));
    return (emptyPools.length > 0 || fitting.length > 0 ? ofEmptyPools : nodesFor(placement)).some(isLost);
  };
  const rewritten = new Set(
    [...wantedIn(changeSet), ...changeSet.prune.targets.map(({ live }) => live)].map(keyOf),
  );
  const shutOut = users.value.filter(
    (user) =>
      !isTerminating(user) &&
      !rewritten.has(keyOf(user)) &&
      isShutOut((is(user, POD) ? (user as Pod).spec : podSpecOf(user)) ?? {}),
  );
  const message = `The scheduler keeps to the nodes that an updater is meant for. After this run, it would no longer use the nodes of ${nameSome(uniq(shutOut.map(describeUser)))}.`;
  const hint =
    'Give those nodes an updater, or move those workloads or change their schedulerName. Or pass --allow-stranded.';
  return shutOut.length > 0 ? [fault('Stranded', message, hint, more)] : [];
}

/**
 * Warns of a run that changes an updater's nodes and leaves the scheduler out. The scheduler keeps using the old nodes.
 */
export function adviseOutdatedProfile(stackChange: StackChange, isInstalled: boolean): Finding[] {
  const { changes, prune } = stackChange.changeSet;
  if (!isInstalled || changes.some(({ waitable }) => waitable.component === 'scheduler')) return [];
  const termsIn = (objects: readonly (KubeObject | undefined)[]) =>
    uniq(objects.filter(isUpdater).flatMap((each) => termsOf(each.spec.template.spec).map(canonical))).sort();
  const before = termsIn([...changes, ...prune.targets].map(({ live }) => live));
  const isFirst = before.length === 0 && stackChange.updaters.length === 0;
  if (isFirst || before.join() === termsIn(changes.map(({ manifest }) => manifest)).join()) return [];
  const message =
    "This run changes the updater's nodes, but leaves out the scheduler, which keeps to the old ones.";
  return [
    warning('OutdatedProfile', message, `Run "${command`tasd deploy scheduler --reuse-config`}" next.`),
  ];
}
