import { command } from '../../base/command.js';
import { all, failure } from '../../base/errors.js';
import { valueOr } from '../../base/fact.js';
import { nameSome } from '../../base/text.js';
import type { Api } from '../../kube/client/api.js';
import { ifAllowed } from '../../kube/client/errors.js';
import { is, NAMESPACE } from '../../kube/kinds.js';
import { groupKind, isTerminating, type Kind, type KubeObject, refOf } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import type { Inventory } from './inventory.js';
import { ownerOf, PART_OF, restoredFor, setIdOf } from './ownership.js';

/**
 * Whether a component is installed. An inventory that lists only kept objects does not count: a removal left it
 * behind.
 */
export function isInstalled({ content, lost }: Inventory): boolean {
  return content.members.length > 0 || lost === true;
}

/**
 * Lists the metadata of the objects of these kinds that belong to any ApplySet. Given workload kinds or CRDs, that is
 * enough to tell that a component is installed.
 */
export async function listApplySetMembers(api: Api, kinds: readonly Kind[]): Promise<KubeObject[]> {
  return (await all(kinds.map((kind) => api.list(kind, { labels: PART_OF, metadataOnly: true })))).flat();
}

/**
 * Rebuilds an inventory that someone deleted, by searching every kind for the component's ownership marks. It
 * searches only if one of the `seen` objects shows that the component is installed.
 * With `whole`, it throws if a kind may not be listed. A removal needs that, since no later run would look for the
 * objects that it missed. With `restored`, the objects that were restored from a backup count too.
 */
export async function recoverInventory(
  { api, recorder }: Run,
  inventory: Inventory,
  seen: readonly KubeObject[],
  { whole = false, restored = false } = {},
): Promise<Inventory> {
  const { component } = inventory;
  const isMember = (live: KubeObject) => (ownerOf(live) ?? (restored && restoredFor(live))) === component;
  // A namespace or a terminating object proves nothing, since a successful removal may leave either behind.
  const showsInstall = (live: KubeObject) => isMember(live) && !is(live, NAMESPACE) && !isTerminating(live);
  if (inventory.live || !seen.some(showsInstall)) return inventory;
  const kinds = await api.discovery.deletableKinds(api);
  const query = { labels: `${PART_OF}=${setIdOf(component)}`, metadataOnly: true, quiet: true };
  const lists = await all(kinds.map((kind) => ifAllowed(api.list(kind, query))));
  const members = lists.flatMap((list) => valueOr(list, [])).filter(isMember);
  const unsearched = kinds.filter((_kind, index) => !lists[index]?.known).map(groupKind);
  const gaps =
    unsearched.length > 0
      ? ` You may not list ${nameSome(unsearched, 5)}, so extras of those kinds are missed.`
      : '';
  if (gaps && whole)
    throw failure(
      'Forbidden',
      `The inventory of ${component} is gone, so its objects can be found only by their marks.${gaps}`,
      `Run "${command`tasd deploy ${component} --reuse-config`}" to write the inventory again, or run this as a user who may list every kind.`,
    );
  recorder.warn(`The inventory of ${component} is gone, so its objects were found by their marks.${gaps}`);
  return { component, content: { members: members.map(refOf) }, lost: true };
}
