import { partition } from 'es-toolkit';
import { all } from '../../base/errors.js';
import { fault, type Finding } from '../../base/finding.js';
import { nameNodes } from '../../base/text.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import type { Deletion, Target } from '../../engine/plan/gate.js';
import type { PlanPhase, Step } from '../../engine/plan/plan.js';
import { displaceSteps } from '../../engine/plan/steps.js';
import type { Inventory } from '../../engine/state/inventory.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import { CONTROLLER_REVISION, DAEMON_SET, is, POD, SERVICE_ACCOUNT } from '../../kube/kinds.js';
import { MANAGED_BY, NAME_LABEL } from '../../kube/labels.js';
import { namesOf } from '../../kube/nodes.js';
import { controllerOf, isTerminating, keyOf, type Kind, type KubeObject } from '../../kube/objects.js';
import { matchesSelector, serves } from '../../kube/placement.js';
import { nodeOf } from '../../kube/pods.js';
import type { Node, Workload } from '../../kube/types.js';
import { UPDATERS } from '../../stack/components/registry.js';
import { isUpdater } from '../../stack/updaters/recognise.js';

export function isUpdaterPod(object: KubeObject): boolean {
  const { labels = {} } = object.metadata;
  return (
    is(object, POD) &&
    labels[MANAGED_BY] === 'tasd' &&
    UPDATERS.some(({ appName }) => labels[NAME_LABEL] === appName)
  );
}

/** What is left of an updater's DaemonSet that someone deleted. It is looked for only where an inventory misses one. */
export async function findOrphans(
  api: Api,
  inventories: readonly Inventory[],
  present: readonly KubeObject[],
): Promise<Target[]> {
  const [keys, uids] = [new Set(present.map(keyOf)), new Set(present.map(({ metadata }) => metadata.uid))];
  const find = async ({ component, content: { members } }: Inventory) => {
    const { appName } = UPDATERS.find(({ name }) => name === component) ?? {};
    const listed = members.filter((ref) => is(ref, DAEMON_SET) && appName && ref.name.startsWith(appName));
    if (!appName || (listed.length > 0 && listed.every((ref) => keys.has(keyOf(ref))))) return [];
    const homes = new Set(
      members.filter((ref) => is(ref, DAEMON_SET, SERVICE_ACCOUNT)).map((ref) => ref.namespace),
    );
    const labels = `${MANAGED_BY}=tasd,${NAME_LABEL}=${appName}`;
    const matching = (live: KubeObject) =>
      !controllerOf(live) || (isTerminating(live) && !uids.has(controllerOf(live)?.uid));
    const list = (kind: Kind, namespace?: string) =>
      api.list(kind, { namespace, labels, matching }).catch(when([403], []));
    const lists = await all([...homes].flatMap((home) => [list(POD, home), list(CONTROLLER_REVISION, home)]));
    return lists.flat().map((live) => ({ component, live }));
  };
  return (await all(inventories.map(find))).flat();
}

export function isAdoptedBy(daemonSets: readonly Workload[], { metadata }: KubeObject): boolean {
  return (
    !metadata.ownerReferences?.length &&
    daemonSets.some(
      (each) =>
        each.metadata.namespace === metadata.namespace &&
        matchesSelector(each.spec.selector, metadata.labels ?? {}),
    )
  );
}

/** A wanted DaemonSet adopts the orphans that it selects. Of the others, those of the run's components are `leaving`. */
export function sortOrphans(
  orphans: readonly Target[],
  { changes, inventories }: Pick<ChangeSet, 'changes' | 'inventories'>,
): { leaving: Target[]; staying: Target[] } {
  const wanted = changes.map(({ manifest }) => manifest).filter(isUpdater);
  const [leaving, staying] = partition(
    orphans.filter(({ live }) => !isAdoptedBy(wanted, live)),
    ({ component, live }) => isTerminating(live) || inventories.some((each) => each.component === component),
  );
  return { leaving, staying };
}

/** Refuses an updater on the nodes of the orphans that stay. */
export function guardOrphans(
  { changeSet, nodes }: { changeSet: ChangeSet; nodes: readonly Node[] },
  orphans: readonly Target[],
): Finding[] {
  const { staying } = sortOrphans(orphans, changeSet);
  const wanted = changeSet.changes.map(({ manifest }) => manifest).filter(isUpdater);
  const taken = new Set(staying.map(({ live }) => nodeOf(live)));
  const shared = namesOf(
    nodes.filter((node) => taken.has(node.metadata.name) && wanted.some((each) => serves(each, node))),
  );
  const message = `Pods of ${staying[0]?.component ?? ''} still run on ${nameNodes(shared)}, although their DaemonSet is gone.`;
  const more = { nodes: shared, liftedBy: '--replace-updater' };
  return shared.length > 0
    ? [fault('UpdaterInstalled', message, 'Pass --replace-updater to delete them first.', more)]
    : [];
}

/** Deletes the orphans among the targets, and holds these steps back until they are gone. */
export function orphanSteps(
  targets: readonly Deletion[],
  phase: PlanPhase,
  blocks: readonly string[],
): Step[] {
  return targets
    .filter(({ live }) => isUpdaterPod(live))
    .flatMap((target) => displaceSteps(target, phase, blocks));
}
