import { memoize } from 'es-toolkit';
import { usageError } from '../base/errors.js';
import { type Layers, readLayers } from '../stack/config/load.js';
import {
  environmentOverrides,
  fileOverrides,
  type Override,
  setOverride,
} from '../stack/config/overrides.js';
import { readConfigFile } from '../stack/config/reading.js';
import type { GivenFlags } from './parsed.js';
import { type CommandSpec, flagsOf } from './spec.js';
import type { Streams } from './views/terminal.js';

type FlagValue = string | string[] | boolean;

function nodeSelector(value: FlagValue): Record<string, string> {
  const pairs = [value]
    .flat()
    .flatMap((text) => String(text).split(','))
    .map((pair): [string, string] => {
      const [, key, label] = /^\s*([^=!\s]+)\s*==?\s*([^=\s]*)\s*$/.exec(pair) ?? [];
      if (key === undefined || label === undefined)
        throw usageError(`--node-selector cannot be "${pair}".`, 'Write it as KEY=VALUE.');
      return [key, label];
    });
  const clash = pairs.find(([key, label]) => pairs.some((other) => other[0] === key && other[1] !== label));
  if (clash)
    throw usageError(`--node-selector gives ${clash[0]} two values, which no node can have.`, 'Keep one.');
  return Object.fromEntries(pairs);
}

function toleration(text: FlagValue): object {
  const [, key, value, effect] = /^([^=:]*)(?:=([^:]*))?(?::(.*))?$/.exec(String(text)) ?? [];
  if (!key && !effect)
    throw usageError(
      `--toleration cannot be "${String(text)}".`,
      'Write it as KEY[=VALUE][:EFFECT], or * for all taints.',
    );
  return {
    key: key && key !== '*' ? key : undefined,
    operator: value === undefined ? 'Exists' : 'Equal',
    value: value || undefined,
    effect: effect || undefined,
  };
}

/** Flags whose value is spelled differently in tasd.yaml. */
const CONVERSIONS: Record<string, (value: FlagValue) => unknown> = {
  'node-selector': nodeSelector,
  toleration: (value) => [value].flat().map(toleration),
  'pull-if-not-present': (on) => (on ? 'IfNotPresent' : 'Always'),
  'sched-ctrlplane-affinity': (on) => (on ? 'required' : 'ignored'),
};

/**
 * Reads the settings that the command line gives. --set overrides a flag, a flag overrides the environment, and the
 * environment overrides the config files. The returned function takes a fleet's config files, which rank lowest.
 */
export async function loadSettings(
  command: CommandSpec,
  given: GivenFlags,
  env: Streams['env'],
): Promise<(earlierFiles: readonly string[]) => Promise<Layers>> {
  const fromFiles: Override[] = [];
  const fromFlags: Override[] = [];
  for (const { name, sets = [] } of flagsOf(command)) {
    const value = given.get(name);
    for (const path of value === undefined ? [] : sets) {
      if (name.endsWith('-file')) fromFiles.push(...(value ? await fileOverrides(path, String(value)) : []));
      else fromFlags.push({ origin: `--${name}`, path, value: CONVERSIONS[name]?.(value ?? '') ?? value });
    }
  }
  const list = (flag: string) => [given.get(flag) ?? []].flat().map(String);
  const overrides = [
    ...environmentOverrides(env),
    ...fromFiles,
    ...fromFlags,
    ...list('set').map(setOverride),
  ];
  const open = memoize(readConfigFile);
  return (earlierFiles) => readLayers([...earlierFiles, ...list('config')], overrides, open);
}
