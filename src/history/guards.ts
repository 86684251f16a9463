import { fault, type Finding } from '../base/finding.js';
import { nameSome } from '../base/text.js';
import { isWithin } from '../config/paths.js';
import { poolOfSetting } from '../config/pools.js';
import type { Removal, Target } from '../engine/plan/change-set.js';
import { isVolume } from '../kube/kinds.js';
import { describe, isTerminating } from '../kube/objects.js';
import type { Part, Revision } from './format.js';
import { briefly } from './parts.js';

/** How a run's config came about. */
export interface Provenance {
  readonly fromFile: boolean;
  /** The settings that it names, be it to set a default. */
  readonly paths: readonly string[];
  /** --reset-config was given. */
  readonly resets?: boolean;
  /** The revision that was current when --reuse-config or a rollback read the history. */
  readonly basedOn?: number;
}

function isForgetful({ fromFile, basedOn }: Provenance): boolean {
  return !fromFile && basedOn === undefined;
}

/** `old` are the parts that the run replaces or removes, where it does not give the same again. */
export function guardHistory(
  provenance: Provenance,
  current: Revision | undefined,
  old: ReadonlyMap<string, Part>,
  protects: boolean,
): Finding[] {
  const { basedOn, resets } = provenance;
  if (basedOn !== undefined && basedOn !== (current?.revision ?? 0)) {
    const message = `This run starts from revision ${basedOn}, but another has changed the cluster since.`;
    return [fault('HistoryChanged', message, 'Run the command again.')];
  }
  const guarded = [...old].filter(
    ([name, { settings }]) => settings.protect && (current?.parts[name]?.fromFile || !protects),
  );
  if (guarded.length === 0 || resets || !isForgetful(provenance)) return [];
  const message = `The config of ${guarded.map(([name]) => name).join(', ')} is protected, and this run gives no config file.`;
  const hint =
    'Pass the file with -f, --reuse-config to keep the installed settings, or --reset-config to go back to the defaults.';
  return [fault('Protected', message, hint, { liftedBy: '--reset-config' })];
}

/** A warning that names all that the run resets by leaving it out. */
export function describeOmissions(
  { paths }: Provenance,
  revision: number,
  pairs: readonly (readonly [Part, Part])[],
): string | undefined {
  const isNamed = (path: string) => paths.some((each) => isWithin(path, each) || isWithin(each, path));
  const omitted = pairs.flatMap(([old, now]) => {
    const kept = new Set(now.extras.map(describe));
    const settings = Object.keys(old.settings).filter((path) => !(path in now.settings) && !isNamed(path));
    const extras = old.extras.map(describe).filter((each) => !kept.has(each));
    return [
      ...settings.map((path) => {
        const pool = poolOfSetting(path);
        return pool && !now.settings[`pools.${pool}.updater`]
          ? `the pool ${pool}`
          : briefly(path, old.settings[path]);
      }),
      ...(extras.length > 0 ? [`the extra ${nameSome(extras, 20)}`] : []),
    ];
  });
  if (omitted.length === 0) return undefined;
  return `This config leaves out, and so resets, what revision ${revision} set: ${[...new Set(omitted)].join('; ')}. To keep it, add --reuse-config. To regain it later, run "tasd rollback ${revision}".`;
}

/** A run without a config file prunes no volume that may have come from one. Its namespace then stays with it. */
export function sparingVolumes(
  { targets, ending }: Removal,
  provenance: Provenance,
  current: Revision | undefined,
): Target[] {
  const keep = ({ component }: Target) =>
    `it holds data, and this run has no config file; ${ending.some((each) => each.component === component) ? `${component} goes, so delete it yourself` : 'deploy with -f to delete it'}`;
  const spared = ({ component, live }: Target) =>
    !provenance.fromFile &&
    isVolume(live) &&
    !isTerminating(live) &&
    current?.parts[component]?.fromFile !== false;
  return targets.map((target) => (spared(target) ? { ...target, keep: keep(target) } : target));
}
