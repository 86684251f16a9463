import { omit, partition } from 'es-toolkit';
import { command } from '../base/command.js';
import { all, Failure, failure } from '../base/errors.js';
import { parseDocuments } from '../base/input/documents.js';
import { nameNodes, nameSome } from '../base/text.js';
import { listNodes, namesOf } from '../kube/nodes.js';
import { describe, isTrue } from '../kube/objects.js';
import { formatSelector } from '../kube/placement.js';
import { readKubelets, unreadFindings } from '../kubelet/sources.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { type Options, SHARED } from '../stack/command/options.js';
import { type Request, requestOf } from '../stack/command/request.js';
import { inCluster, type Report, type Session } from '../stack/command/session.js';
import type { ConfigInput } from '../stack/config/config.js';
import { listInstalled } from '../stack/installed.js';
import { detectPlatform } from '../stack/platform/detect.js';
import { distributionOf } from '../stack/platform/distribution.js';
import { isOfStack } from '../stack/updaters/installed-pools.js';
import { listUpdaters } from '../stack/updaters/recognise.js';
import { configText } from './init/config-text.js';
import { candidatesIn, type FoundPool, propose } from './init/proposal.js';

export interface InitReport extends Report {
  /** The text of a tasd.yaml, with its comments. It is absent if the cluster could not be read. */
  readonly text?: string;
  /** The settings in `text`, as data. */
  readonly config?: ConfigInput;
  /** The groups of nodes that need the same settings. A uniform cluster has one pool, whose name is empty. */
  readonly pools: readonly FoundPool[];
  /** The commands to run next, in order. */
  readonly next: readonly string[];
}

export const INIT_OPTIONS = optionsSchema<Options>('init')(SHARED);

function nextSteps(pools: readonly FoundPool[], isInstalled: boolean): string[] {
  const labelling = pools.flatMap(({ unlabelled, nodeSelector: matchLabels }) =>
    unlabelled
      ? command`kubectl label node ${unlabelled} ${formatSelector({ matchLabels })} --overwrite`
      : [],
  );
  if (isInstalled) return [...labelling, command`tasd config get`];
  const isReady = pools.some(({ policy }) => policy !== 'none');
  return [
    ...labelling,
    isReady ? command`tasd setup -f tasd.yaml --wait` : command`tasd validate -f tasd.yaml`,
  ];
}

async function examine(session: Session, { spec }: Request): Promise<Omit<InitReport, keyof Report>> {
  const { api, recorder } = session;
  const [nodes, platform, components, updaters] = await all([
    listNodes(api),
    detectPlatform(api),
    listInstalled(api),
    listUpdaters(api),
  ]);
  const [up, down] = partition(candidatesIn(nodes), (node) => isTrue(node, 'Ready'));
  const kubelets = await readKubelets(session, up);
  if (kubelets.configs.size === 0)
    throw kubelets.unread.length > 0
      ? new Failure(...kubelets.unread)
      : failure(
          'NoNodes',
          'The cluster has no Linux node that is Ready, so there is nothing to go by.',
          'Run it again once the nodes are up.',
        );
  for (const { message } of unreadFindings(kubelets, (some) => `The config takes no account of ${some}.`))
    recorder.warn(message);
  if (down.length > 0)
    recorder.warn(`The config takes no account of ${nameNodes(namesOf(down))}, which is NotReady.`);

  const proposal = propose(nodes, kubelets.configs, {
    platform,
    distribution: distributionOf(spec, platform, nodes),
  });
  const isInstalled = components.some((name) => name !== 'api') || updaters.some(isOfStack);
  if (isInstalled)
    recorder.warn(
      `The stack is installed already, and this config has none of its settings. Add what you need from it to the output of "${command`tasd config get`}".`,
    );
  const foreign = updaters.filter((each) => !isOfStack(each));
  if (foreign.length > 0)
    recorder.warn(
      `The config takes no account of ${nameSome(foreign.map(describe))}, which tasd did not install. A deploy that would put a second updater on a node is refused, and says what to do.`,
    );
  if (proposal.split.length > 0)
    recorder.warn(
      `The kubelets within ${nameSome(proposal.split)} differ, so the config selects by another label. If those nodes are being replaced, run this again afterwards.`,
    );
  if (proposal.pools.some(({ unlabelled }) => unlabelled))
    recorder.warn(
      'No label tells all kinds of node apart, so the config needs a new one. Give it to future nodes too.',
    );
  const text = configText(proposal);
  const [document] = parseDocuments({ name: 'tasd.yaml', text });
  return {
    text,
    config: document?.value as ConfigInput,
    pools: proposal.pools.map((pool) => omit(pool, ['scope', 'tolerations'])),
    next: nextSteps(proposal.pools, isInstalled),
  };
}

/** Reads the nodes and their kubelets, and proposes a config for them. It writes nothing. */
export async function init(options: Options = {}): Promise<InitReport> {
  options = checkOptions(INIT_OPTIONS, options);
  const request = requestOf(options);
  let found: Omit<InitReport, keyof Report> = { pools: [], next: [] };
  const report = await inCluster(request, async (session) => {
    found = await examine(session, request);
  });
  return { ...report, ...found };
}
