import { all } from '../base/errors.js';
import { readInventory } from '../engine/state/inventory.js';
import { isInstalled } from '../engine/state/recovery.js';
import type { Api } from '../kube/client/api.js';
import { COMPONENT_NAMES } from './components/registry.js';

/** The names of the components whose inventory lists at least one object. */
export async function listInstalled(api: Api, names: readonly string[] = COMPONENT_NAMES): Promise<string[]> {
  const inventories = await all(names.map((name) => readInventory(api, name, true)));
  return inventories.filter(isInstalled).map(({ component }) => component);
}
