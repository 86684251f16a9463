import { uniq } from 'es-toolkit';
import { command } from '../base/command.js';
import { fault, type Finding, warning } from '../base/finding.js';
import { nameSome } from '../base/text.js';
import { isWithin } from '../config/paths.js';
import { poolOfSetting } from '../config/pools.js';
import { describe } from '../kube/objects.js';
import type { Part, PartRef, Revision } from './format.js';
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

/** A stored part that a run replaces or removes. */
export interface Replacement {
  readonly component: string;
  readonly ref: PartRef;
  /** Absent if it is missing or damaged. */
  readonly old?: Part;
  readonly now: Part;
}

/** Each setting, pool and extra that a run resets by leaving it out. */
function omissionsOf({ paths }: Provenance, { component, old, now }: Replacement): string[] {
  if (!old) return [`whatever ${component} had, whose record is damaged`];
  const isNamed = (path: string) => paths.some((each) => isWithin(path, each) || isWithin(each, path));
  const settings = Object.keys(old.settings).filter((path) => !(path in now.settings) && !isNamed(path));
  const kept = new Set(now.extras.map(describe));
  const extras = old.extras.map(describe).filter((each) => !kept.has(each));
  return [
    ...settings.map((path) => {
      const pool = poolOfSetting(path);
      const isDropped = pool && !now.settings[`pools.${pool}.updater`];
      return isDropped ? `the pool ${pool}` : briefly(path, old.settings[path]);
    }),
    ...(extras.length > 0 ? [`the extra ${nameSome(extras, 20)}`] : []),
  ];
}

/** A config from a file is protected unless it says otherwise. One from flags is if it says so. */
function isProtected(provenance: Provenance, replacement: Replacement, staysProtected: boolean): boolean {
  const { ref, old } = replacement;
  const declared = old?.settings.protect;
  if (declared === undefined) return ref.fromFile && omissionsOf(provenance, replacement).length > 0;
  // Who protected a config with flags may give those flags again.
  return declared === true && (ref.fromFile || !staysProtected);
}

/** Refuses a run without a config that would reset a protected one. For any other run, it warns of what is reset. */
export function guardOmissions(
  provenance: Provenance,
  revision: number,
  replacements: readonly Replacement[],
  staysProtected: boolean,
): Finding[] {
  const { fromFile, basedOn, resets } = provenance;
  const isForgetful = !fromFile && basedOn === undefined && !resets;
  const guarded = replacements.filter((each) => isForgetful && isProtected(provenance, each, staysProtected));
  const omitted = uniq(
    replacements
      .filter((each) => each.old ?? guarded.includes(each))
      .flatMap((each) => omissionsOf(provenance, each)),
  ).join('; ');
  if (guarded.length > 0) {
    const names = guarded.map(({ component }) => component).join(', ');
    const message = `The config of ${names} is protected, and this run gives no config file.${omitted && ` It would reset ${omitted}.`}`;
    const hint =
      'Pass the file with -f, --reuse-config to keep the installed settings, or --reset-config to go back to the defaults.';
    return [fault('Protected', message, hint, { liftedBy: '--reset-config' })];
  }
  const message = `This config leaves out, and so resets, what revision ${revision} set: ${omitted}.`;
  const hint = `To keep it, add --reuse-config. To regain it later, run "${command`tasd rollback ${revision}`}".`;
  return omitted ? [warning('Omitted', message, hint)] : [];
}

export function guardOutdated({ basedOn }: Provenance, current: Revision | undefined): Finding[] {
  const message = `This run starts from revision ${basedOn ?? 0}, but another has changed the cluster since.`;
  const isOutdated = basedOn !== undefined && basedOn !== (current?.revision ?? 0);
  return isOutdated ? [fault('HistoryChanged', message, 'Run the command again.')] : [];
}
