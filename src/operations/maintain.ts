import { PORTION, portionOf } from '../base/portion.js';
import { all, Failure, failure, problemsOf, usageError } from '../base/problem.js';
import { nameNodes } from '../base/text.js';
import { deadline, DURATION } from '../base/time.js';
import type { Config } from '../config/config.js';
import { configFrom } from '../config/load.js';
import type { Run } from '../engine/model.js';
import { checkPermissions, isAdmin, need } from '../engine/plan/permissions.js';
import { Lock, lockRef } from '../engine/state/lock.js';
import { CONFIG_MAP, DAEMON_SET, DEPLOYMENT, NODE, POD, TOPOLOGY } from '../kube/kinds.js';
import { nodeChooser, type NodeSelection } from '../kube/node-selection.js';
import { listNodes } from '../kube/nodes.js';
import type { Node } from '../kube/types.js';
import { errorsIn, fragmentFor } from '../kubelet/findings.js';
import { checkKubelet } from '../kubelet/rules.js';
import { readKubelets } from '../kubelet/sources.js';
import { reconfigurationSteps } from '../kubelet/steps.js';
import { type DrainOptions, planDrain, podName } from '../maintenance/drain.js';
import { advance, type NodeProgress, type Phase, type Procedure } from '../maintenance/phases.js';
import { clearRecord, hasRecord, recordOf } from '../maintenance/record.js';
import { detectPlatform } from '../platform/detect.js';
import { distributionOf } from '../platform/distribution.js';
import { stackRules } from '../stack/rules.js';
import { inCluster, type Options, recorderFor, type Report, reportOf } from './session.js';

export interface MaintainOptions extends Options, NodeSelection, DrainOptions {
  /** The shell command that reconfigures one node. */
  readonly exec?: string;
  /** A number of nodes, or a percentage of the selected ones. The default is 1. */
  readonly maxUnavailable?: string;
  readonly always?: boolean;
  readonly abort?: boolean;
  readonly dryRun?: boolean;
}

export interface NodeResult {
  readonly name: string;
  readonly phase: Phase;
  /** `waiting` is for the operator; `pending` nodes have not had their turn. */
  readonly outcome: 'completed' | 'skipped' | 'waiting' | 'pending' | 'failed' | 'aborted';
  /** The pods that were evicted, or would be. */
  readonly pods: readonly string[];
  /** For a node that is waiting: the fields to set, and how. */
  readonly kubeletConfig?: Readonly<Record<string, unknown>>;
  readonly steps?: readonly string[];
}

export interface MaintainReport extends Report {
  readonly nodes: readonly NodeResult[];
}

type Results = Map<string, NodeResult>;

const LOCK = lockRef('tasd-maintain');
const NEEDS = [
  need('get create patch delete', LOCK),
  need('get list patch', NODE),
  need('get', NODE, 'proxy'),
  need('list delete', POD),
  need('create', POD, 'eviction'),
  need('get list', DAEMON_SET),
  need('get list patch', DEPLOYMENT),
  need('get', CONFIG_MAP),
  need('get list', TOPOLOGY),
];

function checkOptions({
  nodes = [],
  selector,
  maxUnavailable = '1',
  drainTimeout = '0',
  exec,
  abort,
}: MaintainOptions): void {
  if (nodes.length === 0 && selector === undefined)
    throw usageError('No node is named.', 'Name the nodes, or select them with -l.');
  if (!PORTION.test(maxUnavailable) || parseInt(maxUnavailable, 10) === 0)
    throw usageError(`--max-unavailable cannot be "${maxUnavailable}".`, 'Give 1 or more, or a percentage.');
  if (!DURATION.test(drainTimeout))
    throw usageError(
      `--drain-timeout cannot be "${drainTimeout}".`,
      'Write a duration like 15m, or 0 for none.',
    );
  if (exec?.trim() === '') throw usageError('--exec is empty.', 'Give a command, or leave the flag out.');
  if (abort && exec !== undefined) throw usageError('--abort runs no command.', 'Leave --exec out.');
}

/** The nodes that need work, unfinished ones first. The others are recorded as skipped. */
async function queueFor(
  { api, recorder }: Run,
  chosen: readonly Node[],
  always: boolean,
  results: Results,
): Promise<NodeProgress[]> {
  const resumed = chosen.flatMap((node) => {
    const record = recordOf(node);
    return record
      ? [{ name: node.metadata.name, fragment: record.fragment, phase: record.phase, evicted: [] }]
      : [];
  });
  const fresh = chosen.filter((node) => !hasRecord(node));
  const { configs, unread } = await readKubelets(
    api,
    recorder,
    fresh.map(({ metadata }) => metadata.name),
  );
  const [cause] = unread.values();
  if (cause)
    throw new Failure({
      ...cause,
      message: `Nothing was changed, since the kubelet of ${nameNodes([...unread.keys()])} cannot be read. ${cause.message}`,
      nodes: [...unread.keys()],
    });
  const started = fresh.flatMap(({ metadata: { name }, status }): NodeProgress[] => {
    const config = configs.get(name);
    const findings = config ? checkKubelet(config, status?.capacity?.memory) : [];
    if (always || errorsIn(findings).length > 0)
      return [{ name, fragment: fragmentFor(findings), phase: 'New', evicted: [] }];
    results.set(name, { name, phase: 'Completed', outcome: 'skipped', pods: [] });
    return [];
  });
  const queue = [...resumed, ...started];
  for (const { name, phase } of queue) results.set(name, { name, phase, outcome: 'pending', pods: [] });
  return queue;
}

/** Works through the queue with `lanes` nodes at a time. A lane ends at a node that waits; a failure ends them all. */
async function workThrough(
  run: Run,
  queue: NodeProgress[],
  lanes: number,
  procedure: Procedure,
  stepsFor: (fragment: object) => string[],
  results: Results,
): Promise<void> {
  const { recorder } = run;
  const lane = async () => {
    for (let progress = queue.shift(); progress && recorder.ok; progress = queue.shift()) {
      const { name, fragment } = progress;
      const failed = await advance(run, progress, procedure).then(
        () => false,
        (error: unknown) => {
          const onward =
            progress.phase === 'New' || problemsOf(error)[0]?.reason === 'NoSuchNode'
              ? ''
              : ` ${name} stays cordoned in ${progress.phase}: run the command again to go on, or "tasd maintain ${name} --abort" to give it back.`;
          recorder.fail(
            new Failure(
              ...problemsOf(error).map((problem) => ({ ...problem, hint: `${problem.hint}${onward}` })),
            ),
          );
          return true;
        },
      );
      const outcome = failed ? 'failed' : progress.phase === 'Completed' ? 'completed' : 'waiting';
      const instructions =
        outcome === 'waiting' ? { kubeletConfig: fragment, steps: stepsFor(fragment) } : {};
      results.set(name, { name, phase: progress.phase, outcome, pods: progress.evicted, ...instructions });
      if (outcome !== 'completed') return;
    }
  };
  await Promise.all(Array.from({ length: Math.min(lanes, queue.length) }, lane));
}

async function abortAll(
  { api }: Run,
  chosen: readonly Node[],
  dryRun: boolean,
  results: Results,
): Promise<void> {
  await all(
    chosen.map(async (node) => {
      const [{ name }, record] = [node.metadata, recordOf(node)];
      if (record && !dryRun) await clearRecord(api, name, record);
      results.set(name, {
        name,
        phase: record?.phase ?? 'New',
        outcome: record ? 'aborted' : 'skipped',
        pods: [],
      });
    }),
  );
}

async function preview(
  run: Run,
  queue: readonly NodeProgress[],
  options: MaintainOptions,
  results: Results,
): Promise<void> {
  const draining = queue.filter(({ phase }) =>
    phase === 'Reconfiguring' ? options.exec !== undefined : phase !== 'Verifying',
  );
  await all(
    draining.map(async ({ name, phase }) => {
      const { pods, problems } = await planDrain(run.api, name, options);
      results.set(name, { name, phase, outcome: 'pending', pods: pods.map(podName) });
      if (problems.length > 0) throw new Failure(...problems);
    }),
  );
}

async function maintainNodes(
  run: Run,
  options: MaintainOptions,
  config: Config,
  procedure: Procedure,
  results: Results,
): Promise<void> {
  const reading = { ...run, api: run.api.until(deadline(procedure.timeout)) };
  const [nodes, platform] = await all([listNodes(reading.api), detectPlatform(reading.api)]);
  const chosen = nodeChooser(options)(nodes);
  if (options.abort) return abortAll(reading, chosen, options.dryRun ?? false, results);
  const queue = await queueFor(reading, chosen, options.always ?? false, results);

  // Nodes that another run left cordoned are unavailable too.
  const others = nodes
    .filter((node) => hasRecord(node) && !chosen.includes(node))
    .map(({ metadata }) => metadata.name);
  const lanes =
    Math.max(1, portionOf(options.maxUnavailable ?? '1', chosen.length, Math.floor)) - others.length;
  if (lanes < 1 && queue.some(({ phase }) => phase === 'New')) {
    throw failure(
      'TooManyUnavailable',
      `The maintenance of ${nameNodes(others)} is unfinished, which uses up --max-unavailable.`,
      'Finish or --abort that first, or raise --max-unavailable.',
    );
  }
  if (options.dryRun) return preview(reading, queue, options, results);
  const distribution = distributionOf(config, platform, nodes);
  await workThrough(
    run,
    queue,
    Math.max(1, lanes),
    procedure,
    (fragment) => reconfigurationSteps(fragment, config, distribution),
    results,
  );
}

/** Drains, reconfigures, verifies and returns nodes. A rerun from any machine resumes where the nodes' records say. */
export async function maintain(options: MaintainOptions): Promise<MaintainReport> {
  const recorder = recorderFor(options);
  const config = configFrom(options.config);
  checkOptions(options);
  nodeChooser(options);
  const { timeout } = config.wait;
  const results: Results = new Map();
  // A fleet takes hours, so the deadline bounds each step and not the run.
  const context = await inCluster(
    options,
    { ...config, wait: { ...config.wait, timeout: '0' } },
    recorder,
    async ({ api }) => {
      const starting = api.until(deadline(timeout));
      const lock = new Lock(starting, LOCK, 'maintain');
      const uninterruptibleApi = () => lock.guard(api.with({ signal: deadline('1m') }));
      const procedure = { ...options, env: options.env ?? process.env, timeout, uninterruptibleApi };
      const missing =
        options.dryRun || (await isAdmin(starting)) ? [] : await checkPermissions(starting, NEEDS);
      if (missing.length > 0) throw new Failure(...missing);
      try {
        if (!options.dryRun) await lock.acquire(recorder);
        await maintainNodes(
          { api: lock.guard(api), recorder, rules: stackRules(config) },
          options,
          config,
          procedure,
          results,
        );
      } finally {
        await lock.release(recorder);
      }
    },
  );
  return { ...reportOf(recorder, context), nodes: [...results.values()] };
}
