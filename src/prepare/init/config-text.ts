import { asJson } from '../../base/data.js';
import { count } from '../../base/text.js';
import { toYaml } from '../../base/yaml.js';
import { HEADER } from '../../stack/config/merge.js';
import { type Proposal, type ProposedPool, targetOf } from './proposal.js';

/** The YAML lines for one setting: a comment with the reason, and the setting on a single line. */
function setting(key: string, value: unknown, reason: string): string[] {
  return [`# ${reason}`, toYaml(asJson({ [key]: value }), { flowLevel: 1 }).trimEnd()];
}

/** A map with these lines, or nothing if there are none. */
function section(key: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? [`${toYaml(key).trim()}:`, ...lines.map((line) => `  ${line}`)] : [];
}

/**
 * The lines that choose the updater and its tolerations. `key` names the setting that chooses the updater: it is
 * `updater` in a pool, and `type` in the top-level `updater` section.
 */
function updaterLines({ updater, tolerations }: ProposedPool, key: string): string[] {
  return [
    ...(updater === 'nfd' ? setting(key, 'NFD', "RTE's image does not run on all of these nodes.") : []),
    ...(tolerations.length > 0
      ? setting('tolerations', tolerations, 'These taints would keep the updater off.')
      : []),
  ];
}

function targetLines(pool: ProposedPool): string[] {
  const target = targetOf(pool);
  const reason = pool.scope
    ? 'RTE cannot ask these kubelets, so it is told their policy and scope.'
    : `These kubelets have the policy ${pool.policy}, and are to keep it.`;
  return target ? setting('kubelet', target, reason) : [];
}

function poolLines(pool: ProposedPool): string[] {
  const { name, nodeSelector, nodes, unread, updater } = pool;
  const size = count(nodes, 'node');
  if (updater === 'none')
    return setting(
      name,
      { nodeSelector, updater },
      `The kubelets of ${count(nodes - unread, 'node')} do not align pods, so tasd leaves ${nodeSelector ? 'this pool' : 'all other nodes'} alone.`,
    );
  const lines = [
    ...(nodeSelector
      ? setting(
          'nodeSelector',
          nodeSelector,
          `This label ${pool.unlabelled ? 'is to select' : 'selects'} ${size}.`,
        )
      : []),
    ...updaterLines(pool, 'updater'),
    ...targetLines(pool),
  ];
  if (nodeSelector) return section(name, lines);
  const reason = `This pool takes all other nodes, which today is ${size}.`;
  return lines.length > 0 ? [`# ${reason}`, ...section(name, lines)] : setting(name, {}, reason);
}

/** A comment about the kubelets that could not be read. It goes into the file, which outlives the warning on stderr. */
function unreadLines({ name, unread }: ProposedPool): string[] {
  const where = name ? ` in the pool ${name}` : '';
  return unread > 0
    ? [`# Not checked: the kubelet of ${count(unread, 'node')}${where}, which could not be read.`]
    : [];
}

/** A tasd.yaml that has only what differs from the defaults, with a comment for each choice. */
export function configText(proposal: Proposal): string {
  const { pools, split, distribution, isLarge, syncPeriod, schedulerTolerations } = proposal;
  const cluster = setting(
    'distribution',
    distribution,
    'The objects depend on this, and a render cannot detect it.',
  );
  const whole = pools.find(({ name }) => !name);
  const period = setting(
    'syncPeriod',
    syncPeriod,
    'With the default, this many nodes would send the API server too many requests.',
  );
  const watches = [
    '# With this on, each RTE pod watches every Node, which is too much for a cluster of this size.',
    ...setting(
      'refreshNodeResources',
      false,
      "So restart a node's RTE pod after a device plugin has started there.",
    ),
  ];
  const scheduler = setting(
    'tolerations',
    schedulerTolerations,
    'Every node has a taint, and the scheduler must run somewhere.',
  );
  const lines = [
    ...pools.flatMap(unreadLines),
    ...split.map(
      (label) => `# The kubelets of ${label} differ. Check that the selectors suit its future nodes.`,
    ),
    toYaml(HEADER).trimEnd(),
    ...section('cluster', distribution ? cluster : []),
    ...(whole ? targetLines(whole) : section('pools', pools.flatMap(poolLines))),
    ...section('updater', [...(whole ? updaterLines(whole, 'type') : []), ...(syncPeriod ? period : [])]),
    ...section('rte', isLarge ? watches : []),
    ...section('scheduler', schedulerTolerations.length > 0 ? scheduler : []),
  ];
  return `${lines.join('\n')}\n`;
}
