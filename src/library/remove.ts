import { isFields } from '../base/data.js';
import type { ChangeReport } from '../install/pipeline/report.js';
import { runRemove } from '../install/remove.js';
import type { Layers } from '../stack/config/load.js';
import { poolOfSetting } from '../stack/config/pools.js';
import { checkOptions } from './check.js';
import type { RemoveOptions } from './options.js';
import { layersFor, requestFor } from './request.js';

/** Whether the settings say which updater is meant. A config file always does, be it by the default. */
export function choosesUpdater({ files, overrides, fromFile }: Layers): boolean {
  const given = [
    ...files.flatMap((file) => Object.entries(file)),
    ...overrides.map(({ path, value }) => [path, value] as const),
  ];
  // A value can be a whole section, as in --set "updater={type: NFD}".
  const paths = given.flatMap(([path, value]) => [
    path,
    ...Object.keys(isFields(value) ? value : {}).map((key) => `${path}.${key}`),
  ]);
  return fromFile || paths.some((path) => path === 'updater.type' || poolOfSetting(path));
}

/** Deletes what tasd owns of these components. */
export async function remove(options: RemoveOptions = {}): Promise<ChangeReport> {
  checkOptions('remove', options);
  const { components: words = [], dryRun, pools, nodeSelector, orphan } = options;
  const layers = layersFor(options);
  const typed = choosesUpdater(layers) && (layers.fromFile ? 'in a file' : 'for this run');
  return runRemove(requestFor(options), { words, typed, dryRun, pools, nodeSelector, orphan });
}
