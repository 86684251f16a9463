import { uniqueBy } from '../../base/data.js';
import { all } from '../../base/problem.js';
import { when } from '../../kube/client/errors.js';
import { is, NAMESPACE, POD, runsPods } from '../../kube/kinds.js';
import { keyOf, type Kind, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import { deleteAll, type DeleteOptions } from '../execute/delete.js';
import type { Removal, Run, Target } from '../model.js';
import { ForeignInventory, Inventory } from '../state/inventory.js';
import { claimantOf, COMPONENT_LABEL, ID_LABEL, MANAGED_BY, ownerOf } from '../state/ownership.js';
import { readMember } from './change-set.js';
import { byStage, stageOf } from './order.js';

export interface RemovalIntent {
  readonly components: readonly string[];
  /** All that exist, selected or not. */
  readonly known: readonly string[];
  /** Where a component's objects usually are, for when no inventory says. */
  readonly usual: (component: string) => readonly Ref[];
  /** The kinds to search by label, which finds what an earlier removal kept or left terminating. */
  readonly kinds: readonly Kind[];
  readonly adopt: boolean;
}

export interface RemovalPlan extends Removal {
  readonly absent: readonly { readonly component: string; readonly ref: Ref }[];
  /** What stands under a component's names and is not tasd's. */
  readonly foreign: readonly Target[];
}

/** Reads the cluster and decides everything that a removal will delete. It writes nothing. */
export async function planRemoval(run: Run, intent: RemovalIntent): Promise<RemovalPlan> {
  const { api, rules } = run;
  const readInventory = (component: string) =>
    Inventory.read(api, component).catch((error: unknown) => {
      if (error instanceof ForeignInventory) return new Inventory(component);
      throw error;
    });
  const [inventories, lists] = await all([
    all(intent.known.map(readInventory)),
    all(
      intent.kinds.map((kind) =>
        api.list(kind, { labels: `${MANAGED_BY}=tasd,!${ID_LABEL}` }).catch(when([403], [])),
      ),
    ),
  ]);
  const labelled = new Map<string, KubeObject>(lists.flat().map((live) => [keyOf(live), live]));
  const selected = inventories.filter(({ component }) => intent.components.includes(component));
  const found = await all(
    selected.flatMap(({ component, content, exists }) =>
      [...content.members, ...(exists && !intent.adopt ? [] : intent.usual(component))].map(async (ref) => {
        const live =
          labelled.get(keyOf(ref)) ??
          (await readMember(run, ref).catch(when(exists ? [] : [403], undefined)));
        return { component, ref, live };
      }),
    ),
  );
  const named = uniqueBy(found, ({ ref }) => keyOf(ref));
  const present = named.flatMap(({ component, live }) => (live ? [{ component, live }] : []));
  const searched = [...labelled.values()].map((live) => ({
    component: ownerOf(live) ?? live.metadata.labels?.[COMPONENT_LABEL] ?? '',
    live,
  }));
  const candidates = uniqueBy([...present, ...searched], ({ live }) => keyOf(live));

  // A namespace that two components shared goes with the last of them.
  const orphaned = (live: KubeObject) =>
    is(live, NAMESPACE) &&
    !inventories.some(({ component, exists }) => exists && component === ownerOf(live)) &&
    present.some((member) => member.live.metadata.namespace === live.metadata.name);
  const inherited = ({ live }: Target) =>
    rules.inherited(
      live,
      present.map((other) => other.live),
    );
  const targets = candidates.flatMap((candidate) => {
    const owner = ownerOf(candidate.live);
    if (owner)
      return intent.components.includes(owner) || orphaned(candidate.live)
        ? [{ component: owner, live: candidate.live }]
        : [];
    return intent.adopt &&
      intent.components.includes(candidate.component) &&
      !claimantOf(candidate.live) &&
      inherited(candidate)
      ? [candidate]
      : [];
  });
  const position = ({ component }: Target) => intent.known.indexOf(component);
  return {
    targets: targets.sort((a, b) => byStage(b.live, a.live) || position(b) - position(a)),
    ending: selected.filter(({ exists }) => exists),
    absent: named.filter(({ live }) => !live),
    foreign: present.filter(
      ({ live }) => !ownerOf(live) && !targets.some((target) => keyOf(target.live) === keyOf(live)),
    ),
  };
}

/** Deletes the targets, then the inventories. An inventory stays for as long as a rerun has work left in it. */
export async function executeRemoval(run: Run, removal: Removal, options: DeleteOptions): Promise<void> {
  const { outcomes, swept } = await deleteAll(run, removal, options);
  if (options.preview || run.api.signal.aborted) return;
  await all(
    removal.ending.map(async (inventory) => {
      const own = outcomes.filter(({ component }) => component === inventory.component);
      // Controllers, namespaces and CRDs linger as a matter of course, and are found again by their labels.
      const open = own.filter(
        ({ action, lingers, live }) =>
          action === 'failed' ||
          action === 'skipped' ||
          (lingers && (stageOf(live) === 'plain' || is(live, POD))),
      );
      const unswept = swept ? [] : inventory.content.members.filter(runsPods);
      const members = [...open.map(({ live }) => refOf(live)), ...unswept];
      await inventory.narrow(run.api, { members, removing: true });
    }),
  );
}
