import { valueAt } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { nearest } from '../base/text.js';
import { DEFAULT_CONFIG } from '../config/config.js';
import { configSchema } from '../config/schema.js';

/** The options that narrow a run or choose its cluster. */
const NARROWING = [
  'components',
  'config',
  'dryRun',
  'kubeConfig',
  'nodes',
  'offline',
  'orphan',
  'pools',
  'revision',
  'selector',
];

/** Where tasd.yaml has a key of this name, if that is where a flag's user would least look for it. */
function settingNamed(key: string): string | undefined {
  const { shape } = configSchema;
  const section = (['cluster', 'deploy'] as const).find((name) =>
    Object.hasOwn(shape[name].def.innerType.shape, key),
  );
  if (section) return `${section}.${key}`;
  if (Object.hasOwn(shape, key)) return key;
  // A flag's name often joins the section and the key, as --wait-timeout does.
  const path = key.replace(/[A-Z]/, (letter) => `.${letter.toLowerCase()}`);
  return valueAt(DEFAULT_CONFIG, path.split('.')) === undefined ? undefined : path;
}

function correction(key: string, onFleet: boolean): string | undefined {
  if (/^(contexts|fleet|waves|clusters)$/.test(key)) return 'Call onFleet.';
  if (key === 'kubeContext') return 'Pass it as config.cluster.context.';
  if (onFleet && /^(wave|cluster)$/.test(key)) return `Did you mean "${key}s"?`;
  const [setting, near] = [settingNamed(key), nearest(key, NARROWING)];
  if (setting) return `Pass it as config.${setting}.`;
  return near && near.edits <= 1 ? `Did you mean "${near.word}"?` : undefined;
}

/** Refuses a misplaced or misspelt option, without which a run would reach more than it was meant to. Other keys are the caller's own. */
export function checkOptions(options: object, onFleet = false): void {
  for (const [key, value] of Object.entries(options)) {
    const hint = value === undefined || NARROWING.includes(key) ? undefined : correction(key, onFleet);
    if (hint) throw usageError(`There is no option "${key}".`, hint);
  }
}

/** Only `remove` has this option. A deploy that ignored it would send the updater to every node. */
export function refuseNodeSelector(options: object): void {
  if (Reflect.get(options, 'nodeSelector') !== undefined)
    throw usageError(
      'There is no option "nodeSelector".',
      'Pass it as config.rte.nodeSelector or config.nfd.nodeSelector.',
    );
}
