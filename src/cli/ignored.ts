import { usageError } from '../base/errors.js';
import type { RunEvent } from '../kube/recorder.js';
import { COMPONENT_NAMES, UPDATERS } from '../stack/components/registry.js';
import { pathsSetBy, setOverride } from '../stack/config/overrides.js';
import { isWithin } from '../stack/config/paths.js';
import { sharedShape } from '../stack/settings/shared.js';
import type { GivenFlags } from './parsed.js';
import { type CommandSpec, flagsOf, settingsUsedBy } from './spec.js';
import { CONFINING, CONNECTION, EACH_COMPONENT, EACH_SHARED, EACH_UPDATER } from './uses.js';

const PLACEHOLDERS = new Map<string, readonly string[]>([
  [EACH_COMPONENT, COMPONENT_NAMES],
  [EACH_UPDATER, UPDATERS.map(({ name }) => name)],
  [EACH_SHARED, Object.keys(sharedShape)],
]);

function expand(path: string): string[] {
  const [section = '', ...rest] = path.split('.');
  return (PLACEHOLDERS.get(section) ?? [section]).map((name) => [name, ...rest].join('.'));
}

const within = (path: string, sections: readonly string[]) => sections.some((each) => isWithin(path, each));

/** The given flags that change settings, each with the paths of the settings that it changes. */
export function settingFlags(command: CommandSpec, given: GivenFlags): [spelled: string, paths: string[]][] {
  const flags = flagsOf(command).filter(({ name, sets }) => sets && given.has(name));
  const set = [given.get('set') ?? []].flat().map((text) => pathsSetBy(setOverride(String(text))));
  return [
    ...flags.map(({ name, sets = [] }): [string, string[]] => [`--${name}`, [...sets]]),
    ...set.map((paths): [string, string[]] => [`--set ${paths[0] ?? ''}`, paths]),
  ];
}

function noEffect(flags: readonly (readonly [string, unknown])[], on: string): string[] {
  const names = flags.map(([spelled]) => spelled).join(', ');
  return flags.length > 0 ? [`${names} ${flags.length > 1 ? 'have' : 'has'} no effect on ${on}.`] : [];
}

function usesOf(command: CommandSpec, given: GivenFlags, args: readonly string[]): string[] {
  return [...settingsUsedBy(command, args).flatMap(expand), ...(given.get('reuse-config') ? CONNECTION : [])];
}

/**
 * Refuses a flag that seems to narrow the run, if the command writes to the cluster and would ignore the flag.
 * The command would otherwise do more than the user asked for.
 */
export function refuseIgnoredScope(command: CommandSpec, given: GivenFlags, args: readonly string[]): void {
  if (!command.writes) return;
  const [uses, confining] = [usesOf(command, given, args), CONFINING.flatMap(expand)];
  for (const [spelled, paths] of settingFlags(command, given)) {
    if (uses.includes(spelled) || !paths.some((path) => within(path, confining) && !within(path, uses)))
      continue;
    throw usageError(
      `${spelled} does not confine ${command.name}, so the run would reach more than you asked for.`,
      `Leave it out. "tasd ${command.name} --help" shows what narrows this command.`,
    );
  }
}

/**
 * The warnings about flags that the command does not use.
 * They are no errors, since scripts pass the same flags to every command.
 */
export function ignoredByCommand(command: CommandSpec, given: GivenFlags, args: readonly string[]): string[] {
  const uses = usesOf(command, given, args);
  const alone = given.has('parallel') && !given.has('contexts') && !given.has('fleet');
  return [
    ...noEffect(
      settingFlags(command, given).filter(
        ([spelled, paths]) => !uses.includes(spelled) && !paths.some((path) => within(path, uses)),
      ),
      command.name,
    ),
    ...noEffect(alone ? [['--parallel', []]] : [], 'a single cluster'),
  ];
}

/** The warnings about flags that the command can use, but that make no difference to the components of this run. */
export function ignoredByRun(
  command: CommandSpec,
  given: GivenFlags,
  args: readonly string[],
  { settings, components }: Extract<RunEvent, { type: 'unused' }>,
): string[] {
  const uses = usesOf(command, given, args);
  const isUnused = (path: string) => within(path, uses) && settings.some((each) => isWithin(each, path));
  return noEffect(
    settingFlags(command, given).filter(([, paths]) => paths.every(isUnused)),
    `this run of ${components.join(', ')}`,
  );
}
