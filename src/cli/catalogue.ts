import type { CommandName } from './execute.js';
import type { Flag } from './flags/flag.js';
import { FLEET_FLAGS, OWN_FLAGS } from './flags/own.js';
import { type FlagGroup, SHARED_FLAGS } from './flags/shared.js';

export interface CommandSpec {
  readonly name: CommandName;
  /** In commander's notation. */
  readonly argument?: string;
  /** What completion offers for the argument. */
  readonly choices?: readonly string[];
  readonly summary: string;

  readonly details?: string;
  readonly examples: readonly string[];
  readonly flags?: readonly Flag[];
  /** The shared flags that its help shows. */
  readonly groups: readonly FlagGroup[];
  /** The name of its format that is not JSON. */
  readonly format?: 'yaml';
  /** One more format. */
  readonly otherFormat?: string;
  /** Its JSON keys, as they are when it fails before it has a result. */
  readonly blank?: object;
}

const READING: FlagGroup[] = ['Cluster', 'Output'];
const BUILDING: FlagGroup[] = ['Stack', 'Updater', 'Scheduler', ...READING];
const components = { argument: '[component...]', blank: { objects: [] } };
const validation = { success: false, fixes: [] };

export const COMMANDS: readonly CommandSpec[] = [
  {
    name: 'deploy',
    ...components,
    summary: 'make the cluster match the config',
    details: `The default, all, is api, the configured updater and the scheduler. Each brings what it needs.`,
    examples: [
      'deploy --wait',
      'deploy rte --wait --node-selector pool=numa',
      'deploy -f tasd.yaml --canary 10%',
    ],
    flags: [...OWN_FLAGS.deploy, ...FLEET_FLAGS],
    groups: ['Waiting', ...BUILDING],
  },
  {
    name: 'remove',
    ...components,
    summary: 'delete what tasd owns',
    details: `The default is all that tasd installed. It needs none of the flags that deploy had.`,
    examples: ['remove nfd', 'remove --wait', 'remove --dry-run'],
    flags: [...OWN_FLAGS.remove, ...FLEET_FLAGS],
    groups: ['Waiting', ...READING],
  },
  {
    name: 'rollback',
    argument: '[revision]',
    blank: { objects: [] },
    summary: 'return to an earlier revision',
    details:
      'The default is the good one before the current. It runs like a deploy of the objects that the revision had.',
    examples: ['rollback --wait', 'rollback 3 --dry-run'],
    flags: OWN_FLAGS.deploy.filter(
      ({ name }) => !/^(pool|reuse-config|reset-config|replace-updater)$/.test(name),
    ),
    groups: ['Waiting', ...READING],
  },
  {
    name: 'history',
    blank: { revisions: [] },
    summary: 'list the revisions',
    examples: ['history', 'history -o json'],
    flags: FLEET_FLAGS,
    groups: READING,
  },
  {
    name: 'diff',
    ...components,
    summary: 'show what deploy would change',
    details: 'Exits 3 if there are changes. It writes nothing.',
    examples: ['diff -f tasd.yaml', 'diff rte --updater-sync-period 30s'],
    flags: [...OWN_FLAGS.diff, ...FLEET_FLAGS],
    groups: BUILDING,
  },
  {
    name: 'render',
    ...components,
    blank: {},
    summary: 'print the manifests, with no cluster',

    examples: [
      'render rte',
      'render -P kubernetes:v1.33 --output-dir stack',
      'render -f tasd.yaml --helm-chart chart',
    ],
    flags: OWN_FLAGS.render,
    groups: BUILDING,
    format: 'yaml',
  },
  {
    name: 'validate',
    summary: 'check the cluster and its kubelets',
    details: 'Exits 3 on errors, and 1 if a node could not be read.',
    examples: ['validate', 'validate -l pool=numa', 'validate --kubelet-config config.yaml'],
    flags: [...OWN_FLAGS.validate, ...FLEET_FLAGS],
    groups: READING,
    blank: validation,
  },
  {
    name: 'setup',
    ...components,
    blank: { ...validation, objects: [] },
    summary: 'validate, then deploy if that passed',
    examples: ['setup --wait'],
    flags: [...OWN_FLAGS.deploy, ...OWN_FLAGS.validate.filter(({ name }) => name === 'selector')],
    groups: ['Waiting', ...BUILDING],
  },
  {
    name: 'status',
    summary: 'say whether the installed stack works',
    details: 'Exits 3 if it does not, or if nothing is installed.',
    examples: ['status', 'status --wait', 'status -o prometheus', 'status --serve :9090 --skip-kubelets'],
    otherFormat: 'prometheus',
    flags: [...OWN_FLAGS.status, ...FLEET_FLAGS],
    groups: ['Waiting', ...READING],
    blank: { components: [], findings: [] },
  },
  {
    name: 'verify',
    argument: '[node...]',
    summary: 'prove with probe pods that pods get aligned',
    details:
      'By default it tries one node of each pool and kubelet policy. Exits 3 if a node is misaligned, and 1 if one is unproven. --wait-timeout bounds each probe.',
    examples: ['verify', 'verify worker-0', 'verify --all'],
    flags: [...OWN_FLAGS.verify, ...FLEET_FLAGS],
    groups: READING,
    blank: { nodes: [] },
  },
  {
    name: 'topology',
    argument: '[node...]',
    summary: "draw each node's NUMA zones",
    examples: ['topology', 'topology worker-0', 'topology --from snapshot.json'],
    flags: OWN_FLAGS.topology,
    groups: READING,
    blank: { nodes: [] },
  },
  {
    name: 'explain',
    argument: '[pod] [name]',
    summary: 'say where a pod fits, and why not',
    details:
      'Takes Pods or workloads: a file, - for stdin, or KIND/NAME in the cluster. With none of those, -f names the file. Exits 3 if one fits no node.',
    examples: ['explain pod.yaml', 'explain deploy db -n prod --count 3'],
    flags: OWN_FLAGS.explain,
    groups: READING,
    blank: { nodes: [] },
  },
  {
    name: 'maintain',
    argument: '[node...]',
    summary: 'drain, reconfigure, verify and return nodes',
    details:
      'The command of --exec gets TASD_NODE, TASD_NODE_ADDRESS and TASD_KUBELET_CONFIG. Without it, tasd prints the steps and exits 3; a rerun goes on. --wait-timeout bounds the verifying of each node.',
    examples: ['maintain worker-0', 'maintain -l pool=numa --exec ./align.sh', 'maintain worker-0 --abort'],
    flags: OWN_FLAGS.maintain,
    groups: READING,
    blank: { nodes: [] },
  },
  {
    name: 'snapshot',
    summary: 'print one file for a ticket, to check with --from',
    details: "It holds no Secret's value and no environment variable.",
    examples: ['snapshot > snapshot.json', 'status --from snapshot.json'],
    flags: OWN_FLAGS.snapshot,
    groups: READING,
  },
  {
    name: 'rbac',
    argument: '<command...>',
    summary: 'print the rights that commands need',
    examples: ['rbac deploy remove -f tasd.yaml', 'rbac status --skip-kubelets --service-account ops/tasd'],
    flags: OWN_FLAGS.rbac,
    groups: BUILDING,
    format: 'yaml',
  },
  {
    name: 'detect',
    summary: "print the cluster's platform and version",
    examples: ['detect', 'detect --control-plane'],
    flags: OWN_FLAGS.detect,
    groups: READING,
  },
  {
    name: 'images',
    summary: 'list the images that deploy would use',
    examples: ['images -r -P kubernetes:v1.33', 'images --sha'],
    flags: OWN_FLAGS.images,
    groups: ['Stack', ...READING],
  },
  {
    name: 'config',
    argument: '<print|schema|get> [component]',
    choices: ['print', 'schema', 'get'],
    summary: 'print the effective config, its JSON Schema, or the installed config',
    examples: ['config print --updater-type nfd > tasd.yaml', 'config schema', 'config get > tasd.yaml'],
    flags: [...OWN_FLAGS.config, ...OWN_FLAGS.deploy.filter(({ sets }) => sets)],
    groups: ['Waiting', ...BUILDING],
    format: 'yaml',
  },
  {
    name: 'completion',
    argument: '<shell>',
    choices: ['bash', 'zsh', 'fish'],
    summary: 'print completion for bash, zsh or fish',
    examples: ['completion fish > ~/.config/fish/completions/tasd.fish'],
    groups: [],
  },
  {
    name: 'version',
    summary: "print tasd's version",
    examples: ['version --full'],
    flags: OWN_FLAGS.version,
    groups: [],
  },
];

/** All that a command accepts. Without one, all that any command does. */
export function flagsOf(command?: CommandSpec): Flag[] {
  return [
    ...(command ? [command] : COMMANDS).flatMap(({ flags = [] }) => flags),
    ...Object.values(SHARED_FLAGS).flat(),
  ];
}
