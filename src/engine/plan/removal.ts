import { uniqBy } from 'es-toolkit';
import { all } from '../../base/errors.js';
import { when } from '../../kube/client/errors.js';
import { is, NAMESPACE } from '../../kube/kinds.js';
import { COMPONENT_LABEL, MANAGED_BY } from '../../kube/labels.js';
import { keyOf, type Kind, type KubeObject, type Ref } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import { listedIn, readInventory, readMember } from '../state/inventory.js';
import { claimantOf, HISTORY_COMPONENT, ID_LABEL, ownerOf, restoredFor } from '../state/ownership.js';
import { recoverInventory } from '../state/recovery.js';
import { readNamespaces, readSurroundings } from '../state/surroundings.js';
import type { Comparison } from './comparison.js';
import type { Target } from './gate.js';
import { byTier } from './order.js';

export interface RemovalIntent {
  readonly components: readonly string[];
  /** Every component that exists, whether or not it is being removed. */
  readonly known: readonly string[];
  /** The objects that a component usually has. They are looked for if it has no inventory, or with --adopt. */
  readonly usual: (component: string) => readonly Ref[];
  /** The kinds to search by label, which finds what an earlier removal kept or left terminating. */
  readonly kinds: readonly Kind[];
  /**
   * Given with --adopt. Says whether an object that is not tasd's comes from an earlier install. `others` are all the
   * objects that were found, and their namespaces.
   */
  readonly adopts?: (live: KubeObject, others: readonly KubeObject[]) => boolean;
}

/**
 * Finds everything that removing the components would delete, as a comparison in which nothing is wanted. It searches
 * beyond their inventories, and writes nothing.
 */
export async function readRemoval(run: Run, intent: RemovalIntent): Promise<Comparison> {
  const { api } = run;
  const labels = `${MANAGED_BY}=tasd,!${ID_LABEL},${COMPONENT_LABEL}!=${HISTORY_COMPONENT}`;
  const [inventories, lists] = await all([
    all(intent.known.map((component) => readInventory(api, component, true))),
    all(intent.kinds.map((kind) => api.list(kind, { labels }).catch(when([403], [])))),
  ]);
  const labelled = new Map<string, KubeObject>(lists.flat().map((live) => [keyOf(live), live]));
  const stored = inventories.filter(({ component }) => intent.components.includes(component));
  const selected = await all(
    stored.map((each) =>
      recoverInventory(run, each, lists.flat(), { whole: true, restored: !!intent.adopts }),
    ),
  );
  const found = await all(
    selected.flatMap(({ component, content, live: exists }) =>
      [...listedIn(content), ...(exists && !intent.adopts ? [] : intent.usual(component))].map(
        async (ref) => {
          const live =
            labelled.get(keyOf(ref)) ??
            (await readMember(api, ref).catch(when(exists ? [] : [403], undefined)));
          return { component, ref, live };
        },
      ),
    ),
  );
  const named = uniqBy(found, ({ ref }) => keyOf(ref));
  const present = named.flatMap(({ component, live }) => (live ? [{ component, live }] : []));
  const searched = [...labelled.values()].map((live) => ({
    component: ownerOf(live) ?? live.metadata.labels?.[COMPONENT_LABEL] ?? '',
    live,
  }));
  const candidates = uniqBy([...present, ...searched], ({ live }) => keyOf(live));

  // A namespace that two components shared goes with the last of them.
  const isLeftoverNamespace = (live: KubeObject) =>
    is(live, NAMESPACE) &&
    !inventories.some((inventory) => inventory.live && inventory.component === ownerOf(live)) &&
    named.some(({ ref }) => ref.namespace === live.metadata.name);
  const homes = await readNamespaces(
    api,
    intent.adopts ? named.filter(({ live }) => live).map(({ ref }) => ref) : [],
  );
  const others = [...candidates.map(({ live }) => live), ...homes];
  const targets = candidates.flatMap(({ component, live }) => {
    const owner = ownerOf(live) ?? (intent.adopts && restoredFor(live));
    if (owner)
      return intent.components.includes(owner) || isLeftoverNamespace(live) ? { component: owner, live } : [];
    const adopted =
      intent.components.includes(component) && !claimantOf(live) && intent.adopts?.(live, others);
    return adopted ? { component, live } : [];
  });
  const position = ({ component }: Target) => intent.known.indexOf(component);
  return {
    changes: [],
    refused: [],
    surroundings: await readSurroundings(
      api,
      targets.map(({ live }) => live),
    ),
    unwanted: targets.sort((a, b) => byTier(b.live, a.live) || position(b) - position(a)),
    inventories: selected.filter(({ live, lost }) => live ?? lost),
    absent: named.filter(({ live }) => !live),
    foreign: (intent.adopts
      ? candidates.filter(({ component }) => intent.components.includes(component))
      : present
    ).filter(({ live }) => !ownerOf(live) && !targets.some((target) => keyOf(target.live) === keyOf(live))),
  };
}
