import { compact } from 'es-toolkit';
import { valueAt } from '../../base/data.js';
import { all } from '../../base/errors.js';
import { valueOr } from '../../base/fact.js';
import { type Finding, warning } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import type { Api } from '../../kube/client/api.js';
import { ifAllowed } from '../../kube/client/errors.js';
import { CRD, is, isCustomResource, isWorkload, POD, runsPods, VOLUME } from '../../kube/kinds.js';
import { isTerminating, type KubeObject, type Ref } from '../../kube/objects.js';
import { formatSelector } from '../../kube/placement.js';
import type { Crd, Workload } from '../../kube/types.js';
import { readDependents } from '../state/dependents.js';
import { type Inventory, readMember } from '../state/inventory.js';
import { readPrunedFields } from '../state/pruned-fields.js';
import { isClaim } from '../wait/claims.js';
import type { Policy } from './change.js';
import { reasonsToKeep } from './kept.js';
import type { GateFacts } from './losses.js';
import { hasOldPods } from './rights-in-use.js';

// Reads from the cluster what the gate (gate.ts) needs in order to judge deletions and updates.

/** The objects that matter to the gate besides those that a run wants to delete. */
export interface OtherObjects {
  /** The wanted objects that the run deletes in order to create them anew. */
  readonly recreated?: readonly KubeObject[];
  /** The objects that were a component's, and that another tool has claimed since. */
  readonly claimed?: readonly KubeObject[];
  /** The objects that the run updates, each with what it would become. */
  readonly updates?: readonly (readonly [live: KubeObject, result: KubeObject])[];
  /** The inventories of the components from which the run deletes nothing. */
  readonly others?: readonly Inventory[];
}

export function consentsIn({ deleteData, adopt, takeOwnership, earlier }: Policy): GateFacts {
  return { deleteData, adopt, takeOwnership, installers: earlier.managers };
}

async function readRollingPods(api: Api, staying: readonly KubeObject[]): Promise<GateFacts['pods']> {
  const rolling = staying.filter(isWorkload).filter((live) => hasOldPods({ live, manifest: live }));
  const podsOf = async ({ metadata: { namespace, uid = '' }, spec }: Workload) => {
    const pods = await ifAllowed(api.list(POD, { namespace, labels: formatSelector(spec.selector) }));
    return [uid, valueOr(pods, [])] as const;
  };
  return new Map(await all(rolling.map(podsOf)));
}

/**
 * Adds to the `given` facts what the gate needs to know about deleting the `leaving` objects. It makes no request if
 * the run changes no CRD's schema, and has nothing to delete but objects that are kept in any case.
 */
export async function readGateFacts(
  api: Api,
  leaving: readonly KubeObject[],
  given: GateFacts,
  { recreated = [], claimed = [], others = [], updates = [] }: OtherObjects = {},
): Promise<GateFacts> {
  const pruned = updates
    .filter(([live]) => is(live, CRD) && !given.deleteData)
    .map(
      async ([live, result]) =>
        [live.metadata.uid ?? '', await readPrunedFields(api, live as Crd, result as Crd)] as const,
    );
  const known = { ...given, kept: claimed.filter(runsPods), prunedFields: new Map(await all(pruned)) };
  const staying = reasonsToKeep(leaving, known);
  const going = [...leaving.filter((live) => !staying.has(live) && !isTerminating(live)), ...recreated];
  if (given.deleteData || going.length === 0) return known;
  const read = async (refs: readonly Ref[]) =>
    compact(await all(refs.map(async (ref) => valueOr(await ifAllowed(readMember(api, ref)), undefined))));
  const [dependents, kept, neighbours] = await all([
    readDependents(api, [...leaving, ...recreated]),
    read(others.flatMap(({ content }) => content.kept ?? [])),
    read(
      others
        .flatMap(({ content }) => content.members)
        .filter((ref) => runsPods(ref) || isCustomResource(ref)),
    ),
  ]);
  const pods = await readRollingPods(api, [...staying.keys(), ...known.kept, ...kept]);
  return {
    ...known,
    pods,
    dependents,
    kept: [...known.kept, ...kept],
    neighbours: [...neighbours, ...(dependents.instances ?? [])],
  };
}

/** Names the kinds in which the gate could not look for dependents. */
export function adviseUnsearched({ dependents }: GateFacts): Finding[] {
  const { unsearched = [] } = dependents ?? {};
  const message = `Not checked: whether the objects that this run deletes own any ${nameSome(unsearched, 3)}.`;
  const hint = 'tasd needs the right to list those, and their API must answer.';
  return unsearched.length > 0 ? [warning('Unchecked', message, hint)] : [];
}

/**
 * The UIDs of the PersistentVolumeClaims among the objects that have no volume, and that are not about to be bound to
 * an existing volume. The volumes are listed too, because the controller reserves a volume before it updates the
 * claim.
 */
export async function readEmptyClaims(api: Api, objects: readonly KubeObject[]): Promise<Set<string>> {
  const unbound = objects.filter(isClaim).filter(({ spec }) => !spec?.volumeName);
  const volumes = unbound.length > 0 ? await ifAllowed(api.list(VOLUME)) : undefined;
  if (!volumes?.known) return new Set();
  const classOf = (object: KubeObject) => valueAt(object, ['spec', 'storageClassName']) ?? '';
  const mayGet = (claim: KubeObject, volume: KubeObject) => {
    const holder = valueAt(volume, ['spec', 'claimRef']) as Partial<Ref> | undefined;
    return holder
      ? holder.name === claim.metadata.name && holder.namespace === claim.metadata.namespace
      : classOf(volume) === classOf(claim);
  };
  const empty = unbound.filter((claim) => !volumes.value.some((volume) => mayGet(claim, volume)));
  return new Set(empty.map(({ metadata }) => metadata.uid ?? ''));
}
