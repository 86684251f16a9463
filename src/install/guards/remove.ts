import { command } from '../../base/command.js';
import { canonical } from '../../base/data.js';
import { all } from '../../base/errors.js';
import { fault, type Finding } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import type { ChangeSet, Removal } from '../../engine/plan/change-set.js';
import type { Target } from '../../engine/plan/gate.js';
import type { KeepRule } from '../../engine/plan/plan.js';
import { claimantOf, describeOwner, restoredFor } from '../../engine/state/ownership.js';
import { isInstalled } from '../../engine/state/recovery.js';
import type { Api } from '../../kube/client/api.js';
import { isWorkload } from '../../kube/kinds.js';
import { describe, isTerminating, keyOf } from '../../kube/objects.js';
import { formatSelector } from '../../kube/placement.js';
import { isInherited } from '../../stack/predecessor.js';
import { listSchedulers } from '../../stack/schedulers/recognise.js';
import { TOPOLOGY_CRD } from '../../stack/topology-crd.js';
import { isOfStack } from '../../stack/updaters/installed-pools.js';
import { isUpdater, listUpdaters } from '../../stack/updaters/recognise.js';
import type { StackChange } from '../pipeline/stack-change.js';
import { reasonToKeep } from './contents.js';

/**
 * Says why a namespace or CRD must stay. It adds one rule to `reasonToKeep`: the NRT CRD stays for as long as any
 * updater or scheduler does.
 */
export const reasonToKeepInUse: KeepRule = async (api, container, leaving) => {
  if (keyOf(container) !== keyOf(TOPOLOGY_CRD)) return reasonToKeep(api, container, leaving);
  const [updaters, schedulers, contents] = await all([
    listUpdaters(api),
    listSchedulers(api),
    reasonToKeep(api, container, leaving),
  ]);
  const users = [...updaters, ...schedulers.map(({ deployment }) => deployment)].filter(
    (user) => !leaving.has(user.metadata.uid ?? '') && !isTerminating(user),
  );
  return users.length > 0
    ? `it is in use by ${users.map((user) => `${describe(user)} (of ${describeOwner(user)})`).join(' and ')}`
    : contents;
};

/** Says why the NRT CRD must stay. Returns undefined if it may be deleted, or is not among the targets. */
export async function readCrdUse(api: Api, targets: readonly Target[]): Promise<string | undefined> {
  const crd = targets.find(({ live }) => keyOf(live) === keyOf(TOPOLOGY_CRD))?.live;
  if (!crd || isTerminating(crd)) return undefined;
  return reasonToKeepInUse(api, crd, new Set(targets.map(({ live }) => live.metadata.uid ?? '')));
}

/**
 * Says why the record of the pools must stay, if it must. The record holds the target policies for the nodes of any
 * updater that stays.
 */
export function poolRecordUse({ changeSet, updaters }: StackChange): string | undefined {
  const leaving = new Set(changeSet.prune.targets.map(({ live }) => keyOf(live)));
  const user = updaters.find((each) => isOfStack(each) && !isTerminating(each) && !leaving.has(keyOf(each)));
  return user && `it has the targets of ${describe(user)}`;
}

export function crdInUse(cause: string): Finding {
  const hint = 'Remove those first, or pass --force to delete it and every object of its kind.';
  return fault('InUse', `${describe(TOPOLOGY_CRD)} cannot be removed: ${cause}.`, hint, {
    liftedBy: '--force',
  });
}

/** Reports each workload of an earlier install, which a removal without --adopt leaves running. */
export function guardEarlierInstall(foreign: readonly Target[]): Finding[] {
  return foreign
    .filter(({ live }) => isWorkload(live) && isInherited(live) && !claimantOf(live))
    .map(({ live }) => `${describe(live)} is part of an install that tasd does not manage.`)
    .map((message) =>
      fault('NotOwned', message, 'Pass --adopt to remove that install.', { liftedBy: '--adopt' }),
    );
}

/**
 * Refuses to remove a component that was restored from a backup, if its workload or all of its objects would stay. The
 * removal would delete only the records, without which the component is harder to take back.
 */
export function guardRestored(foreign: readonly Target[], { inventories, prune }: ChangeSet): Finding[] {
  const staying = inventories.filter(isInstalled).flatMap(({ component }) => {
    const restored = foreign.map(({ live }) => live).filter((live) => restoredFor(live) === component);
    const deletesSome = prune.targets.some((target) => target.component === component);
    return restored.filter((live) => isWorkload(live) || !deletesSome);
  });
  if (staying.length === 0) return [];
  const message = `This removal would leave ${nameSome(staying.map(describe), 3)}, which someone else has created anew with tasd's marks, as a restore from a backup does.`;
  const hint = `Take the stack back first with "${command`tasd deploy --adopt --reuse-config`}", or pass --adopt.`;
  return [fault('NotOwned', message, hint, { liftedBy: '--adopt' })];
}

/**
 * Refuses a removal whose --node-selector differs from the updater's own. A removal takes an updater off all of its
 * nodes, which a user who selects only some nodes does not expect.
 */
export function guardOtherSelectors(
  { targets }: Pick<Removal, 'targets'>,
  given: Readonly<Record<string, string>>,
): Finding[] {
  return targets
    .map(({ live }) => live)
    .filter(isUpdater)
    .flatMap((updater) => {
      const matchLabels = updater.spec.template.spec.nodeSelector ?? {};
      if (canonical(matchLabels) === canonical(given)) return [];
      const message = `${describe(updater)} has the node selector "${formatSelector({ matchLabels })}", so removing it would not be confined to "${formatSelector({ matchLabels: given })}".`;
      const hint =
        'Leave --node-selector out to remove it everywhere, or narrow it with "tasd deploy --reuse-config --node-selector".';
      return fault('OtherSelector', message, hint);
    });
}
