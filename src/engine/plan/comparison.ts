import { partition, uniqBy } from 'es-toolkit';
import { all, failure } from '../../base/errors.js';
import type { Api } from '../../kube/client/api.js';
import { ApiError, hasCode, isForbidden, isRefusedByCrd, when } from '../../kube/client/errors.js';
import { CRD, DAEMON_SET, is, NAMESPACE, SYSTEM_NAMESPACE } from '../../kube/kinds.js';
import {
  describe,
  isTerminating,
  keyOf,
  type KubeObject,
  type Ref,
  refOf,
  stubOf,
} from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import { type Inventory, listedIn, readInventory, readMember, readWanted } from '../state/inventory.js';
import { isAdoptable, markOwned, ownerOf } from '../state/ownership.js';
import { listApplySetMembers, recoverInventory } from '../state/recovery.js';
import { readSurroundings } from '../state/surroundings.js';
import type { Waitable } from '../waitable.js';
import { tryPodAhead } from './admission.js';
import { isAllocated, withoutAllocations } from './allocations.js';
import { type BlockedObject, causeFinder, isUnanswered } from './blocked.js';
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
  /** The objects that the server refuses only because of another object of the run. A wanted one is in `changes`. */
  readonly blocked?: readonly BlockedObject[];
  /** The other objects that decide what the run's webhooks intercept. */
  readonly surroundings?: readonly KubeObject[];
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
    // The server reports a taken node port before it validates the rest. A second dry run without that port makes sure
    // that the old Service is not pruned for a new Service that is invalid.
    if (isAllocated(error)) await api.previewApply(withoutAllocations(change.manifest));
    if (!hasCode(error, 404, 409) && !(error instanceof ApiError && error.hasCause('NamespaceTerminating')))
      throw error;
  }
  // The object's namespace, role or CRD does not exist yet. A dry run in `default` still shows whether it is well
  // formed.
  if (change.waitable.custom && change.manifest.metadata.namespace) {
    const elsewhere = {
      ...withoutAllocations(change.manifest),
      metadata: { ...change.manifest.metadata, namespace: 'default' },
    };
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

/** A wanted object's change as far as it is known, and the error that the server gave for the object. */
interface Compared {
  readonly waitable: Waitable;
  readonly change?: Change;
  readonly error?: unknown;
}

/**
 * Compares every wanted object with the cluster. An object counts as absent if its namespace or its CRD is
 * terminating.
 */
async function compareAll(run: Run, { waitables, policy, preview }: Intent): Promise<Compared[]> {
  const objects = waitables.map(({ object }) => object);
  const namedBy = referenceFinder(objects);
  const reads = new Map(objects.map((object) => [object, readWanted(run.api, object)]));
  const compareOne = async (waitable: Waitable): Promise<Compared> => {
    const containers = namedBy(waitable.object).filter((each) => tierOf(each) === 'container');
    let [change, error]: [Change | undefined, unknown] = [undefined, undefined];
    try {
      const [live, ...around] = await all(
        [waitable.object, ...containers].map(async (each) => reads.get(each)),
      );
      const isInTerminating = around.some((container) => container && isTerminating(container));
      if (live) tryPodAhead(run.api, waitable.object, live);
      change = await compare(
        run,
        waitable,
        isInTerminating ? undefined : live,
        policy,
        (each) => (error = each),
      );
      if (change.verb === 'create' && !containers.some((container) => is(container, NAMESPACE)))
        await requireNamespace(run, change.manifest);
      if (change.verb === 'create' && (preview || waitable.custom))
        change = await previewCreation(run, change);
    } catch (thrown) {
      error = thrown;
    }
    return { waitable, change, error };
  };
  const outcomes = await Promise.all(waitables.map(compareOne));
  run.api.signal.throwIfAborted();
  return outcomes;
}

/**
 * Sorts the outcomes into changes and refusals. An error is no refusal if the run itself lifts it. If that takes only
 * the write of an object that this object names, the apply order sees to it. Otherwise the object is blocked.
 */
function sortOutcomes(outcomes: readonly Compared[], causeOf: ReturnType<typeof causeFinder>) {
  const sorted = {
    changes: [] as Change[],
    refused: [] as Comparison['refused'][number][],
    blocked: [] as BlockedObject[],
  };
  const written = outcomes.flatMap(({ change, error }) =>
    change && !error && writes(change) ? change.waitable.object : [],
  );
  const namedBy = referenceFinder(written);
  for (const { waitable, change, error } of outcomes) {
    const { object, component } = waitable;
    const cause = error || (change && writes(change)) ? causeOf(object, error) : undefined;
    const named = error && change ? namedBy(object).find((each) => mayBeDueTo(error, each)) : undefined;
    const awaited = cause ?? named;
    if (error && !awaited) {
      sorted.refused.push({ waitable, error });
      continue;
    }
    // An object that cannot be read yet counts as new, until a later stage has compared it.
    const known = change ?? { waitable, verb: 'create', manifest: markOwned(object, component) };
    const note =
      awaited && `not ${change ? 'validated' : 'compared'}, since it waits for ${describe(awaited)}`;
    sorted.changes.push(note ? { ...known, note } : known);
    if (cause && cause !== named) sorted.blocked.push({ ref: refOf(object), cause });
  }
  return sorted;
}

/** Reads the members. A member behind an extension that does not answer gets the error instead. */
function readMembers(api: Api, members: readonly Member[]): Promise<(Member & { error?: unknown })[]> {
  const read = ({ component, ref }: Member) =>
    readMember(api, ref).then(
      (live) => ({ component, ref, live }),
      (error: unknown) => {
        if (!isUnanswered(error)) throw error;
        return { component, ref, error };
      },
    );
  return all(members.map(read));
}

function existing(members: readonly Member[]): Target[] {
  return members.flatMap(({ component, live }) => (live ? { component, live } : []));
}

const isOwned = ({ component, live }: Target) => ownerOf(live) === component;

/** Reads the members, and returns each that exists and is still owned by its component. */
export async function findOwned(api: Api, members: readonly Member[]): Promise<Target[]> {
  const read = members.map(async (member) => ({ ...member, live: await readMember(api, member.ref) }));
  return existing(await all(read)).filter(isOwned);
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
  const objects = intent.waitables.map(({ object }) => object);
  const [outcomes, stored, listed, signs, ofWanted] = await all([
    compareAll(run, intent),
    reading,
    reading.then(unwantedIn),
    listApplySetMembers(run.api, retiring.length > 0 ? [DAEMON_SET] : []),
    readSurroundings(run.api, objects),
  ]);
  const seen = [...signs, ...outcomes.flatMap(({ change }) => change?.live ?? [])];
  const inventories = await all(stored.map((inventory) => recoverInventory(run, inventory, seen)));
  const [unread, members] = partition(
    [...listed, ...(await unwantedIn(inventories.filter(({ lost }) => lost)))],
    ({ error }) => !!error,
  );
  const [owned, foreign] = partition(existing(members), isOwned);
  const leftovers = intent.leftovers.filter(
    ({ live }) => !wanted.has(keyOf(live)) && isAdoptable(live, intent.policy.takeOwnership),
  );
  const unwanted = uniqBy([...owned, ...leftovers], ({ live }) => keyOf(live)).sort((a, b) =>
    byTier(b.live, a.live),
  );
  const pruned = unwanted.map(({ live }) => live);
  const own = new Set([...objects, ...pruned].map(keyOf));
  const surroundings = uniqBy([...ofWanted, ...(await readSurroundings(run.api, pruned))], keyOf).filter(
    (each) => is(each, NAMESPACE) || !own.has(keyOf(each)),
  );
  const causeOf = causeFinder({
    wanted: objects,
    changes: outcomes.flatMap(({ change, error }) => (error ? [] : (change ?? []))),
    unwanted: pruned,
    surroundings,
  });
  const { changes, refused, blocked } = sortOutcomes(outcomes, causeOf);
  for (const { ref, error } of unread) {
    const cause = causeOf(stubOf(ref), error);
    if (!cause) throw error;
    blocked.push({ ref, cause });
  }
  return {
    changes: changes.map((change) => unlessFinished(change, inventories)),
    refused,
    blocked,
    surroundings,
    unwanted,
    absent: members.filter(({ live }) => !live),
    foreign,
    inventories,
  };
}
