import { COMMANDS } from './catalogue.js';
import type { Flag } from './flags/flag.js';
import { type CommandSpec, settingsUsedBy } from './spec.js';
import { EACH_COMPONENT } from './uses.js';

/** What the short help shows of a command's flags, in this order. */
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
/** A command with no more flags of its own than this shows them all. */
const FEW = 10;

/** `flags` are all that concern the command. */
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

/** The next step for what a user of kubectl or Helm would type, if the parser's complaint is about that. */
export function hintForHabit(
  program: string,
  spec: CommandSpec | undefined,
  mistake: string,
): string | undefined {
  const [, word = ''] = /unknown command '([^']*)'/.exec(mistake) ?? [];
  const meant = COMMANDS.find(({ knownAs }) => knownAs?.includes(word));
  if (meant) return `The command for that is "${program} ${meant.name}".`;
  if (!mistake.includes("unknown option '--namespace")) return undefined;
  return spec?.takesConfig && settingsUsedBy(spec, []).includes(EACH_COMPONENT)
    ? 'Each component has a namespace of its own: --set rte.namespace=NAME, or nfd.namespace or scheduler.namespace.'
    : 'Leave it out; tasd finds its objects in any namespace.';
}
