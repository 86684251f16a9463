import { COMMANDS } from './catalogue.js';
import type { Flag } from './flags/flag.js';
import { type CommandSpec, settingsUsedBy } from './spec.js';
import { EACH_COMPONENT } from './uses.js';

/** The flags that a command's short help shows, in this order. */
const EVERYDAY = [
  'config',
  'set',
  'wait',
  'wait-timeout',
  'dry-run',
  'atomic',
  'canary',
  'reuse-config',
  'pool',
  'context',
  'contexts',
  'fleet',
  'output',
];
/** If a command has at most this many flags of its own, its short help shows them all. */
const FEW = 10;

/** Picks the flags for a command's short help from `flags`, which are all the flags that concern the command. */
export function everydayFlags(spec: CommandSpec, flags: readonly Flag[]): Flag[] {
  const { flags: own = [] } = spec;
  const rank = ({ name: flag }: Flag) =>
    EVERYDAY.includes(flag) ? EVERYDAY.indexOf(flag) : EVERYDAY.indexOf('pool');
  const isShown = (flag: Flag) =>
    /^(config|set)$/.test(flag.name)
      ? spec.takesConfig
      : EVERYDAY.includes(flag.name) || (own.length <= FEW && own.includes(flag));
  return flags.filter(isShown).sort((a, b) => rank(a) - rank(b));
}

/** A hint for a user who typed a command name or --namespace out of habit from kubectl or Helm. */
export function hintForHabit(
  program: string,
  spec: CommandSpec | undefined,
  parseError: string,
): string | undefined {
  const [, word = ''] = /unknown command '([^']*)'/.exec(parseError) ?? [];
  const meant = COMMANDS.find(({ knownAs }) => knownAs?.includes(word));
  if (meant) return `The command for that is "${program} ${meant.name}".`;
  if (!parseError.includes("unknown option '--namespace")) return undefined;
  return spec?.takesConfig && settingsUsedBy(spec, []).includes(EACH_COMPONENT)
    ? 'Each component has a namespace of its own: --set rte.namespace=NAME, or nfd.namespace or scheduler.namespace.'
    : 'Leave it out; tasd finds its objects in any namespace.';
}
