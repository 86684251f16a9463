import { partition, uniqBy } from 'es-toolkit';
import { all, failure } from '../../base/errors.js';
import type { Api } from '../../kube/client/api.js';
import { ApiError, hasCode, isForbidden, isRefusedByCrd, when } from '../../kube/client/errors.js';
import { CRD, DAEMON_SET, is, NAMESPACE, SYSTEM_NAMESPACE } from '../../kube/kinds.js';
import { describe, isTerminating, keyOf, type KubeObject, type Ref } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import { type Inventory, listedIn, readInventory, readMember, readWanted } from '../state/inventory.js';
import { isAdoptable, ownerOf } from '../state/ownership.js';
import { listApplySetMembers, recoverInventory } from '../state/recovery.js';
import type { Waitable } from '../waitable.js';
import { tryPodAhead } from './admission.js';
import { type Change, compare, type Policy, writes } from './change.js';
import { unlessFinished } from './finished-jobs.js';
import type { Target } from './gate.js';
import { byTier, tierOf } from './order.js';
import { referenceFinder } from './references.js';

export interface Intent {
  /** The components whose inventories are read. */
  readonly components: readonly string[];
  /** Whether to read an unwanted member. There is no need where the run cannot prune it, as in an implied component. */
  readonly looksAt: (member: Member) => boolean;
  readonly waitables: readonly Waitable[];
  /** The components that are removed completely. */
  readonly retiring: readonly string[];
  /** The objects of an earlier install that are to be deleted when the install is adopted. */
  readonly leftovers: readonly Target[];
  readonly policy: Policy;
  /** Nothing will be written, so new objects are validated with a dry run too. */
  readonly preview: boolean;
}

/** An object that belongs to a component. It has no `live` state if it is missing. */
export interface Member {
  readonly component: string;
  readonly ref: Ref;
  readonly live?: KubeObject;
}

/** How the wanted objects differ from the live ones. Nothing in it has been decided yet. */
export interface Comparison {
  readonly changes: readonly Change[];
  /** The wanted objects that could not be compared, or that the server would not take. */
  readonly refused: readonly { readonly waitable: Waitable; readonly error: unknown }[];
  /** The components' objects that are not wanted, in the order of deletion. */
  readonly unwanted: readonly Target[];
  /** The unwanted members that do not exist. */
  readonly absent: readonly Member[];
  /** Unwanted objects that have the name of a component's object, but that the component does not own. */
  readonly foreign: readonly Target[];
  readonly inventories: readonly Inventory[];
}

const NOT_VALIDATED = 'not validated, since what it needs does not exist yet';

/** Has the server check an object that does not exist yet. */
async function previewCreation({ api }: Run, change: Change): Promise<Change> {
  try {
    return { ...change, result: await api.previewApply(change.manifest) };
  } catch (error) {
    if (!hasCode(error, 404, 409) && !(error instanceof ApiError && error.hasCause('NamespaceTerminating')))
      throw error;
  }
  // The object's namespace, role or CRD does not exist yet. A dry run in `default` still shows whether it is well
  // formed.
  if (change.waitable.custom && change.manifest.metadata.namespace) {
    const elsewhere = { ...change.manifest, metadata: { ...change.manifest.metadata, namespace: 'default' } };
    await api.previewApply(elsewhere).catch((error: unknown) => {
      if (!(error instanceof ApiError)) throw error;
      const malformed =
        error.isSchemaError || (error.code === 422 && error.causes.some((cause) => cause.field));
      if (malformed) throw new ApiError(error.code, error.status, `create ${describe(change.manifest)}`);
    });
  }
  return { ...change, note: NOT_VALIDATED };
}

/** Refuses an object whose namespace neither exists nor is made by the run. */
async function requireNamespace({ api }: Run, object: KubeObject): Promise<void> {
  const { namespace: name } = object.metadata;
  if (!name || SYSTEM_NAMESPACE.test(name)) return;
  if (await api.get({ ...NAMESPACE, name }).catch(when([403], true))) return;
  throw failure(
    'NoSuchNamespace',
    `${describe(object)} cannot be created, since there is no namespace ${name}.`,
    'Correct the name, create the namespace, or give it as an extra.',
  );
}

/** Whether a dry run's error may go away once the run has written `named`. A dry run sees only the cluster as it is. */
function mayBeDueTo(error: unknown, named: KubeObject): boolean {
  if (is(named, CRD)) return isRefusedByCrd(error);
  return (
    !is(named, NAMESPACE) &&
    hasCode(error, 403) &&
    error.text.includes(named.metadata.name) &&
    !isForbidden(error)
  );
}

/**
 * Compares every wanted object with the cluster. An object counts as absent if its namespace or its CRD is
 * terminating.
 */
async function compareAll(run: Run, { waitables, policy, preview }: Intent) {
  const objects = waitables.map(({ object }) => object);
  const namedBy = referenceFinder(objects);
  const reads = new Map(objects.map((object) => [object, readWanted(run.api, object)]));
  const compareOne = async (waitable: Waitable): Promise<Change> => {
    const named = namedBy(waitable.object);
    const containers = named.filter((each) => tierOf(each) === 'container');
    const [live, ...around] = await all(
      [waitable.object, ...containers].map(async (each) => reads.get(each)),
    );
    const isInTerminating = around.some((container) => container && isTerminating(container));
    const isPremature = async (error: unknown) => {
      const causes = await Promise.all(
        named.filter((each) => mayBeDueTo(error, each)).map(async (each) => outcomes.get(each)),
      );
      return causes.some((outcome) => outcome && 'verb' in outcome && writes(outcome));
    };
    if (live) tryPodAhead(run.api, waitable.object, live);
    const change = await compare(run, waitable, isInTerminating ? undefined : live, policy, isPremature);
    if (change.verb !== 'create') return change;
    if (!containers.some((container) => is(container, NAMESPACE)))
      await requireNamespace(run, change.manifest);
    if (!preview && !waitable.custom) return change;
    return previewCreation(run, change).catch(async (error: unknown) => {
      if (await isPremature(error)) return { ...change, note: NOT_VALIDATED };
      throw error;
    });
  };
  const outcomes = new Map<KubeObject, Promise<Change | Comparison['refused'][number]>>(
    waitables.map((waitable) => [
      waitable.object,
      compareOne(waitable).catch((error: unknown) => ({ waitable, error })),
    ]),
  );
  const results = await Promise.all(outcomes.values());
  run.api.signal.throwIfAborted();
  return {
    changes: results.filter((outcome) => 'verb' in outcome),
    refused: results.filter((outcome) => 'error' in outcome),
  };
}

function readMembers(api: Api, members: readonly Member[]): Promise<Member[]> {
  return all(
    members.map(async ({ component, ref }) => ({ component, ref, live: await readMember(api, ref) })),
  );
}

function existing(members: readonly Member[]): Target[] {
  return members.flatMap(({ component, live }) => (live ? { component, live } : []));
}

const isOwned = ({ component, live }: Target) => ownerOf(live) === component;

/** Reads the members, and returns each that exists and is still owned by its component. */
export async function findOwned(api: Api, members: readonly Member[]): Promise<Target[]> {
  return existing(await readMembers(api, members)).filter(isOwned);
}

/** Reads the cluster and compares it with what is wanted. It writes nothing. */
export async function readComparison(run: Run, intent: Intent): Promise<Comparison> {
  const { components, retiring, looksAt } = intent;
  const wanted = new Set(intent.waitables.map(({ object }) => keyOf(object)));
  const unwantedIn = (inventories: readonly Inventory[]) => {
    const members = inventories.flatMap(({ component, content }) =>
      listedIn(content).map((ref) => ({ component, ref })),
    );
    return readMembers(
      run.api,
      members.filter((member) => !wanted.has(keyOf(member.ref)) && looksAt(member)),
    );
  };
  const reading = all([...components, ...retiring].map((name) => readInventory(run.api, name)));
  const [compared, stored, listed, signs] = await all([
    compareAll(run, intent),
    reading,
    reading.then(unwantedIn),
    listApplySetMembers(run.api, retiring.length > 0 ? [DAEMON_SET] : []),
  ]);
  const seen = [...signs, ...compared.changes.flatMap(({ live }) => live ?? [])];
  const inventories = await all(stored.map((inventory) => recoverInventory(run, inventory, seen)));
  const members = [...listed, ...(await unwantedIn(inventories.filter(({ lost }) => lost)))];
  const [owned, foreign] = partition(existing(members), isOwned);
  const leftovers = intent.leftovers.filter(
    ({ live }) => !wanted.has(keyOf(live)) && isAdoptable(live, intent.policy.takeOwnership),
  );
  return {
    ...compared,
    changes: compared.changes.map((change) => unlessFinished(change, inventories)),
    unwanted: uniqBy([...owned, ...leftovers], ({ live }) => keyOf(live)).sort((a, b) =>
      byTier(b.live, a.live),
    ),
    absent: members.filter(({ live }) => !live),
    foreign,
    inventories,
  };
}
