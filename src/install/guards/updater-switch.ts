import { compact, partition, pickBy } from 'es-toolkit';
import { isDeepStrictEqual } from 'node:util';
import { command } from '../../base/command.js';
import { valueAt } from '../../base/data.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import { UPDATERS } from '../../stack/components/registry.js';
import { flatten } from '../../stack/config/paths.js';
import { poolsOf, settingsOf } from '../../stack/config/pools.js';
import { hasStoredPool } from '../revisions/parts.js';
import type { RevisionInput } from '../pipeline/revision.js';

/** The settings of RTE and NFD that can also be given under `updater`, where they apply to either type. */
const SHARED = /\.(labels|annotations|resources|nodeSelector|tolerations)$/;
/** The keys of a pool that suit only one type of updater. */
const OF_ONE_TYPE = /^pools\.([^.]+)\.(image|config|patches)$/;

/**
 * Checks a run that moves nodes to the other type of updater. It refuses a pool that keeps the old updater's image. It
 * warns of settings that stop applying, and of settings that may not suit the new updater.
 */
export function guardSwitch({
  request: { spec, provenance },
  scope,
  declared,
  stored,
}: RevisionInput): Finding[] {
  return UPDATERS.flatMap((old) => {
    const successor = UPDATERS.find((each) => each !== old && declared.has(each.name));
    const part = stored.get(old.name);
    if (!successor || !part) return [];
    const moved = poolsOf(spec, successor.name).filter((pool) => hasStoredPool(part.settings, pool));
    if (moved.length === 0 && !scope.retiring.includes(old.name)) return [];

    // Only the settings that the config still has count here. `guardOmissions` reports the settings that it has dropped.
    const [given, inherited] = [flatten(spec), settingsOf(spec, successor)];
    const isLost = (value: unknown, path: string) =>
      path.startsWith(`${old.name}.`) &&
      isDeepStrictEqual(value, given[path]) &&
      !isDeepStrictEqual(value, valueAt(inherited, path.split('.').slice(1)));
    const lost = Object.keys(pickBy(part.settings, isLost));
    if (provenance.basedOn && part.extras.length > 0) lost.push(`${old.name}.extra`);
    const shared = lost.filter((path) => SHARED.test(path)).map((path) => path.replace(old.name, 'updater'));
    const keep = `To keep a setting that ${successor.name} has too, give it under ${successor.name}.${shared.length > 0 ? ` To keep it for any updater, use ${nameSome(shared)}.` : ''}`;

    const carried = Object.entries(given).flatMap(([path, value]) =>
      moved.includes(OF_ONE_TYPE.exec(path)?.[1] ?? '') && isDeepStrictEqual(value, part.settings[path])
        ? path
        : [],
    );
    const [images, others] = partition(carried, (path) => path.endsWith('.image'));
    const unset = images.map((path) => command`--set ${`${path}=null`}`).join(' ');
    return compact([
      images.length > 0 &&
        fault(
          'OtherImage',
          `${successor.name} would run the image of ${old.name}, which is set in ${nameSome(images, 20)}.`,
          `Give an image of ${successor.name} there, or pass ${unset} for the image in ${successor.name}.image.`,
        ),
      lost.length > 0 &&
        warning(
          'Omitted',
          `These settings do not apply to ${successor.name}, which takes over from ${old.name}: ${nameSome(lost, 20)}.`,
          keep,
        ),
      others.length > 0 &&
        warning(
          'Omitted',
          `These settings were for ${old.name}, and now apply to ${successor.name}: ${nameSome(others, 20)}.`,
          'Check that they suit it.',
        ),
    ]);
  });
}
