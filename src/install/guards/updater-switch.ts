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

/** The keys that `updater` has too, for whichever updater runs. */
const SHARED = /\.(labels|annotations|resources|nodeSelector|tolerations)$/;
/** The keys of a pool that suit only one type of updater. */
const OF_ONE_TYPE = /^pools\.([^.]+)\.(image|config|patches)$/;

/** Where a run gives nodes to another updater, this refuses the old one's image, and names the other settings that may not fit. */
export function guardSwitch({
  request: { spec, provenance },
  scope,
  declared,
  stored,
}: RevisionInput): Finding[] {
  return UPDATERS.flatMap((old) => {
    const heir = UPDATERS.find((each) => each !== old && declared.has(each.name));
    const part = stored.get(old.name);
    if (!heir || !part) return [];
    const moved = poolsOf(spec, heir.name).filter((pool) => hasStoredPool(part.settings, pool));
    if (moved.length === 0 && !scope.retiring.includes(old.name)) return [];

    // What the config no longer has at all is named by `guardOmissions`.
    const [given, inherited] = [flatten(spec), settingsOf(spec, heir)];
    const isLost = (value: unknown, path: string) =>
      path.startsWith(`${old.name}.`) &&
      isDeepStrictEqual(value, given[path]) &&
      !isDeepStrictEqual(value, valueAt(inherited, path.split('.').slice(1)));
    const lost = Object.keys(pickBy(part.settings, isLost));
    if (provenance.basedOn && part.extras.length > 0) lost.push(`${old.name}.extra`);
    const shared = lost.filter((path) => SHARED.test(path)).map((path) => path.replace(old.name, 'updater'));
    const keep = `To keep a setting that ${heir.name} has too, give it under ${heir.name}.${shared.length > 0 ? ` To keep it for any updater, use ${nameSome(shared)}.` : ''}`;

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
          `${heir.name} would run the image of ${old.name}, which is set in ${nameSome(images, 20)}.`,
          `Give an image of ${heir.name} there, or pass ${unset} for the image in ${heir.name}.image.`,
        ),
      lost.length > 0 &&
        warning(
          'Omitted',
          `These settings do not apply to ${heir.name}, which takes over from ${old.name}: ${nameSome(lost, 20)}.`,
          keep,
        ),
      others.length > 0 &&
        warning(
          'Omitted',
          `These settings were for ${old.name}, and now apply to ${heir.name}: ${nameSome(others, 20)}.`,
          'Check that they suit it.',
        ),
    ]);
  });
}
