import type { CommandSpec } from './catalogue.js';
import type { CommandName } from './execute.js';
import type { Flag } from './flags/flag.js';

/** The commands by job, in the order of the help. */
export const JOBS: Record<string, readonly CommandName[]> = {
  'Install and change': ['deploy', 'diff', 'rollback', 'history', 'remove'],
  'Prepare the nodes': ['validate', 'maintain', 'setup'],
  'Check and explain': ['status', 'verify', 'topology', 'explain', 'snapshot'],
  'Hand over to other tools': ['render', 'images', 'rbac', 'config'],
  Other: ['detect', 'completion', 'version'],
};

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
  'output',
];
/** A command with no more flags of its own than this shows them all. */
const FEW = 12;

/** `flags` are all that concern the command. */
export function everydayFlags(
  { flags: own = [], groups, name }: CommandSpec,
  flags: readonly Flag[],
): Flag[] {
  const configures = groups.includes('Stack') || name === 'validate';
  const rank = ({ name: flag }: Flag) =>
    EVERYDAY.includes(flag) ? EVERYDAY.indexOf(flag) : EVERYDAY.indexOf('pool');
  const isShown = (flag: Flag) =>
    /^(config|set)$/.test(flag.name)
      ? configures
      : EVERYDAY.includes(flag.name) ||
        (own.length <= FEW && own.includes(flag) && !/^(fleet|parallel)$/.test(flag.name));
  return flags.filter(isShown).sort((a, b) => rank(a) - rank(b));
}

const OTHER_TOOLS: Record<string, string> = {
  install: 'deploy',
  upgrade: 'deploy',
  apply: 'deploy',
  create: 'deploy',
  uninstall: 'remove',
  delete: 'remove',
  template: 'render',
};

/** The next step for what a user of kubectl or Helm would type, if the parser's complaint is about that. */
export function hintForHabit(
  program: string,
  command: string | undefined,
  mistake: string,
): string | undefined {
  const [, word = ''] = /unknown command '([^']*)'/.exec(mistake) ?? [];
  if (Object.hasOwn(OTHER_TOOLS, word))
    return `The command for that is "${program} ${OTHER_TOOLS[word] ?? ''}".`;
  if (!mistake.includes("unknown option '--namespace")) return undefined;
  return /^(deploy|diff|render|setup|rbac|config|validate)$/.test(command ?? '')
    ? 'Each component has a namespace of its own: --set rte.namespace=NAME, or nfd.namespace or scheduler.namespace.'
    : 'Leave it out; tasd finds its objects in any namespace.';
}
