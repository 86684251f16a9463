import { COMPONENT_NAMES, COMPONENTS, UPDATERS } from '../components/registry.js';
import { isWithin } from '../config/paths.js';
import { concerns } from '../history/parts.js';
import type { StackRequest } from '../operations/request.js';
import { sharedShape } from '../settings/shared.js';
import { configuredUpdaters, isAll, lacksUpdater, withDependencies } from '../stack/selection.js';
import { type CommandSpec, flagsOf } from './catalogue.js';
import type { CommandName } from './execute.js';
import type { Given } from './program.js';

const CONNECTION = 'cluster.kubeconfig cluster.context cluster.as cluster.asGroups wait.timeout';
const STACK = `cluster.platform cluster.distribution components extra pools ${[...Object.keys(sharedShape), ...COMPONENT_NAMES].join(' ')}`;
const DEPLOY = `${CONNECTION} ${STACK} wait deploy protect history`;

/** The settings, or whole sections, that make a difference to each command. */
const USES: Record<CommandName | 'config get', string> = {
  deploy: DEPLOY,
  setup: DEPLOY,
  config: `${DEPLOY} remove`,
  diff: `${CONNECTION} ${STACK} deploy`,
  validate: `${CONNECTION} ${STACK} deploy`,
  render: STACK,
  rollback: `${CONNECTION} wait deploy`,
  remove: `${CONNECTION} wait.enabled wait.interval remove components pools updater.type ${UPDATERS.map(({ name }) => `${name}.nodeSelector`).join(' ')}`,
  images: `cluster.platform components pools images.registry images.digests updater.type ${COMPONENT_NAMES.map((name) => `${name}.image`).join(' ')}`,
  maintain: `${CONNECTION} wait.interval pools cluster.distribution kubelet.dir kubelet.configPath kubelet.policySource`,
  explain: `${CONNECTION} pools  cluster.platform scheduler.scoring scheduler.profileName scheduler.image`,
  detect: `${CONNECTION} cluster.platform`,
  status: `${CONNECTION} wait.enabled wait.interval`,
  snapshot: `${CONNECTION} ${STACK} deploy`,
  rbac: `${STACK} wait deploy remove`,
  verify: `${CONNECTION} wait.interval images.registry images.pullSecrets scheduler.profileName`,
  topology: `${CONNECTION} pools`,
  history: CONNECTION,
  'config get': CONNECTION,
  completion: '',
  version: '',
};

const within = (path: string, sections: string) => sections.split(' ').some((each) => isWithin(path, each));

/** Each flag that was given for settings, with their paths. */
function settingFlags(command: CommandSpec, given: Given): [spelled: string, paths: string[]][] {
  const section = command.name === 'remove' ? 'remove' : 'deploy';
  const flags = flagsOf(command).filter(({ name, sets }) => sets && given.has(name));
  const set = [given.get('set') ?? []].flat().map((text) => String(text).replace(/=.*/s, ''));
  return [
    ...flags.map(({ name, sets = [] }): [string, string[]] => [
      `--${name}`,
      sets.map((path) => path.replace('*', section)),
    ]),
    ...set.map((path): [string, string[]] => [`--set ${path}`, [path]]),
  ];
}

function noEffect(flags: readonly (readonly [string, unknown])[], on: string): string[] {
  const names = flags.map(([spelled]) => spelled).join(', ');
  return flags.length > 0 ? [`${names} ${flags.length > 1 ? 'have' : 'has'} no effect on ${on}.`] : [];
}

function usesOf(command: CommandSpec, given: Given, args: readonly string[]): string {
  const uses = USES[command.name === 'config' && args[0] === 'get' ? 'config get' : command.name];
  return given.get('reuse-config') ? `${uses} ${CONNECTION}` : uses;
}

/** Scripts pass the same flags to every command, so one that means nothing to this one is only a warning. */
export function ignoredByCommand(command: CommandSpec, given: Given, args: readonly string[]): string[] {
  const uses = usesOf(command, given, args);
  const alone = given.has('parallel') && !given.has('contexts') && !given.has('fleet');
  return [
    ...noEffect(
      settingFlags(command, given).filter(([, paths]) => !paths.some((path) => within(path, uses))),
      command.name,
    ),
    ...noEffect(alone ? [['--parallel', []]] : [], 'a single cluster'),
  ];
}

/** The same, for flags that concern only components which the run leaves out, or that need another flag. */
export function ignoredByRun(
  command: CommandSpec,
  given: Given,
  args: readonly string[],
  { named, spec, options }: StackRequest,
): string[] {
  const run = withDependencies(named, spec, true);
  const choosesUpdater = isAll(args) || args.includes('topology-updater') || lacksUpdater(named, spec);
  const matters = (path: string) => {
    if (path === 'updater.type')
      return (
        choosesUpdater || configuredUpdaters(spec).some(({ name }) => run.some((each) => each.name === name))
      );
    if (path === 'deploy.canarySoak') return options.deploy.canary !== undefined;
    if (/^deploy\.(canary|replaceUpdater)$/.test(path)) return run.some(({ updater }) => updater);
    const ofObjects = !within(path, CONNECTION) && COMPONENTS.some((each) => concerns(path, each));
    return (
      !ofObjects || run.some((each) => concerns(path, each)) || !within(path, usesOf(command, given, args))
    );
  };
  return noEffect(
    settingFlags(command, given).filter(([, paths]) => !paths.some(matters)),
    `this run of ${run.map(({ name }) => name).join(', ')}`,
  );
}
