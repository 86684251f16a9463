// Records this checkout's build as a release. See "What must keep working" in docs/contributing.md.
import { mapValues, pick } from 'es-toolkit';
import yaml from 'js-yaml';
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { COMMANDS } from '../../src/cli/catalogue.js';
import { flagsOf } from '../../src/cli/spec.js';
import type { HistoryReport } from '../../src/install/history.js';
import { NODE } from '../../src/kube/kinds.js';
import { describe, isTerminating, type KubeObject, refOf } from '../../src/kube/objects.js';
import type { Node } from '../../src/kube/types.js';
import { Cluster } from '../cluster/cluster.js';
import { WITH_MUTATING_POLICIES } from '../cluster/control-plane.js';
import { ALIGNED, UNALIGNED } from '../cluster/kubelets.js';
import { eventually } from '../cluster/processes.js';
import { Relay } from '../cluster/relay.js';
import { Baseline } from '../cluster/reset.js';
import { ROOT, type RunOptions, tasd } from '../cluster/run.js';
import { guaranteed, namespace, pod, podSpec, workload } from '../e2e/objects.js';
import {
  BACKUP,
  BAD_IMAGE,
  BY_POLICY,
  CANARY,
  CLAIM,
  deleteClaims,
  failBadImages,
  type Flags,
  FLEET,
  FOLDER,
  isTried,
  managedFieldsOf,
  mixPolicies,
  observe,
  prepareForScript,
  Release,
  type Revisions,
  ROUTING,
  ROUTING_KINDS,
  type Script,
  STACK,
  type State,
  type Step,
  WORKERS,
} from './release.js';

const ALIGNED_NODE = '-l kubernetes.io/hostname=worker-0';

/** No test reads these inputs, so a recording does not keep them. */
const ONLY_FOR_RECORDING = ['first.yaml', 'third.yaml'];

/**
 * A typical script, with the exit code that shows that each line did what it is here for.
 * Keep the order of its lines, and add only lines that change nothing. One run then serves every release.
 */
const SCRIPT: readonly Step[] = [
  { code: 0, run: '--version' },
  { code: 0, run: 'help deploy' },
  { code: 0, run: 'deploy -h' },
  { code: 0, run: 'completion bash' },
  { code: 0, run: 'version -o json' },
  { code: 0, run: 'config schema -o json', depth: 1 },
  { code: 0, run: 'images -P kubernetes:v1.34 -o json' },
  { code: 0, run: 'images -P kubernetes:v1.34 --raw -o json' },
  { code: 0, run: 'render nfd -o yaml' },
  { code: 0, run: 'render all api rte topology-updater scheduler scheduler-plugin -o json', depth: 2 },
  { code: 0, run: 'rbac deploy status -o json', depth: 1 },
  { code: 0, run: 'rbac deploy remove --orphan --take-ownership -o json', depth: 1 },
  { code: 0, run: `render ${ROUTING} -P kubernetes:v1.34 -o json`, depth: 2 },
  { code: 0, run: 'validate --offline -f tasd.yaml -o json' },
  { code: 3, run: 'audit small-pod.yaml --fail-on warning -o json' },
  { code: 2, run: 'deploy --no-such-flag -o json' },
  { code: 2, run: 'validate -f missing.yaml -o json' },
  { code: 0, run: 'detect -o json' },
  { code: 0, run: 'detect --control-plane -o json' },
  { code: 3, run: 'status -o json' },
  { code: 3, run: 'validate -o json' },
  { code: 3, run: 'setup -o json' },
  { code: 0, run: `validate ${ALIGNED_NODE} -o json` },
  { code: 3, run: `diff ${STACK} -o json` },
  { code: 0, run: `deploy ${STACK} --dry-run -o json` },
  { code: 0, run: `setup ${STACK} ${ALIGNED_NODE} --wait -o json` },
  { code: 0, run: `deploy ${STACK} --wait -o json` },
  { code: 0, run: `diff ${STACK} -o json` },
  { code: 0, run: `diff ${STACK} --adopt --take-ownership -o json` },
  { code: 0, run: 'topology -o json' },
  { code: 0, run: 'explain small-pod.yaml -o json' },
  { code: 3, run: `explain large-pod.yaml ${ALIGNED_NODE} -o json` },
  { code: 0, run: 'history -o json' },
  { code: 0, run: 'audit -n default --all --measure -o json' },
  { code: 0, run: 'remove --orphan --dry-run -o json' },
  { code: 0, run: 'remove scheduler --allow-stranded --dry-run -o json' },
  { code: 3, run: 'maintain worker-3 -o json' },
  { code: 0, run: 'maintain worker-3 --abort -o json' },
  { code: 1, run: 'maintain worker-3 --exec false -o json' },
  { code: 0, run: 'maintain worker-3 --abort -o text' },
  { code: 3, run: 'status -o json' },
  { code: 1, run: `deploy ${CANARY} --atomic -o json` },
  { code: 1, run: 'remove api -o json' },
  { code: 0, run: 'remove -o json' },
];

/** These change nothing, so each starts from the recorded history. */
const HISTORY_SCRIPT: readonly Step[] = [
  { code: 0, run: 'history -o json' },
  { code: 1, run: 'deploy rte --dry-run -o json' },
  { code: 0, run: 'rollback --dry-run -o json' },
  { code: 0, run: 'rollback 1 --dry-run -o json' },
  { code: 0, run: 'remove rte --dry-run -o json' },
];

/** These change nothing either. The claim "data" is kept for RTE, and "logs" for the removed scheduler. */
const KEPT_SCRIPT: readonly Step[] = [
  { code: 0, run: 'diff rte -o json' },
  { code: 0, run: 'deploy rte --delete-data --dry-run -o json' },
  { code: 0, run: 'remove scheduler --dry-run -o json' },
  { code: 0, run: 'remove --delete-data --dry-run -o json' },
];

const POOLS_SCRIPT: readonly Step[] = [
  { code: 0, run: `status ${FLEET} --wave 2 --cluster lab -o json` },
  { code: 0, run: 'status -o prometheus' },
  { code: 1, run: 'status --as nobody -o prometheus' },
  { code: 0, run: 'topology --pool gpu -o json' },
  { code: 0, run: 'history --contexts local -o json' },
  { code: 1, run: 'deploy --dry-run -o json' },
];

const FROM = '--from ../snapshot.json';

/** The snapshot is of the pools, with some workloads, and with the kubelet of worker-3 unaligned. */
const SNAPSHOT_SCRIPT: readonly Step[] = [
  { code: 3, run: `status ${FROM} -o json` },
  { code: 3, run: `status ${FROM} -o prometheus` },
  { code: 3, run: `validate ${FROM} -o json` },
  { code: 0, run: `validate ${FROM} --pool gpu -o json` },
  { code: 0, run: `topology ${FROM} -o json` },
  { code: 0, run: `explain small-pod.yaml ${FROM} --count 2 -o json` },
  { code: 3, run: `explain large-pod.yaml ${FROM} ${ALIGNED_NODE} -o json` },
  { code: 3, run: `audit ${FROM} --all -o json` },
  { code: 3, run: `audit ${FROM} -o prometheus` },
  { code: 3, run: `audit large-pod.yaml ${FROM} --pool gpu -o json` },
];

/** Flags for `config print`. Together they use every flag that stands for a setting. */
const SETTINGS = [
  '',
  '-f tasd.yaml',
  `--kubeconfig kubeconfig --context prod --wait --wait-timeout 7m --wait-interval 3s --max-unready 5%
   --platform kubernetes:v1.33 --distribution k3s --extra extra.yaml --image-registry mirror.example
   --image-pull-secret one --image-pull-secret two --pull-if-not-present --api-server-port 443 --metrics
   --node-selector pool=numa --toleration numa=yes:NoSchedule --kubelet-dir /data/kubelet
   --kubelet-config-path /data/config.yaml --topology-manager-policy restricted --topology-manager-scope pod
   --updater-sync-period 20s --updater-verbose 2 --updater-notif-enable --rte-config-file rte.yaml --replicas 3
   --sched-profile-name numa --sched-scoring-strat-config-file scoring.yaml --sched-resync-period 6s
   --sched-cache-params-config-file cache.yaml --sched-ctrlplane-affinity --sched-leader-elect-resource ns/lease
   --sched-verbose 5 --atomic --canary 10% --canary-soak 9s --adopt --replace-updater --force-conflicts
   --recreate --allow-empty --allow-reboot`,
  `-W -T 8m -E=4s -R2 -P openshift:v4.18 --updater-scc v1 --updater-custom-selinux-policy
   --updater-cri-hooks-enable --sched-scoring BalancedAllocation`,
  `-f tasd.yaml --no-metrics --timeout 9m --no-network-policies --sched-ctrlplane-affinity=false`,
  '--updater-type NFD --updater-pfp-enable=false',
  '--as jane --as-group ops --as-group dev --kubelet-policy-source configz --set scheduler.replicas=2',
  '-f pools.yaml -f lab.yaml',
  '-f routing.yaml --set rte.refreshNodeResources=false',
].map((flags) => flags.replace(/\s+/g, ' '));

const git = (...args: string[]) => execFileSync('git', args, { cwd: ROOT, encoding: 'utf8' }).trim();
const release = new Release(git('rev-parse', '--short=7', 'HEAD'));
const cwd = release.inputs;

/** The words that these pages of the manual set as code. What they do not name is not promised. */
function namedIn(...pages: string[]): Set<string> {
  const text = pages.map((page) => readFileSync(join(ROOT, 'docs', page), 'utf8')).join('\n');
  return new Set(text.match(/```[^]*?```|`[^`]+`/g)?.flatMap((code) => code.match(/\w+/g) ?? []));
}

const KEYS = namedIn('scripting.md', 'fleets.md', 'migration.md');

/** Whether the manual names each key of a line such as "$.objects[].name: string". */
const isDocumented = (line: string) =>
  (line.replace(/: .*/, '').match(/\w+/g) ?? []).every((key) => KEYS.has(key));

function write(name: string, content: unknown): void {
  const text = JSON.stringify(content, null, 2).replaceAll(cwd, '<inputs>');
  writeFileSync(release.path(`${name}.json`), `${text}\n`);
}

function writeState(state: State, lines: readonly string[]): void {
  assert(lines.length > 0, `The state "${state}" has no objects.`);
  writeFileSync(release.path(`${state}.jsonl`), `${lines.join('\n')}\n`);
}

function spellings(flags: ReturnType<typeof flagsOf>): Flags {
  const of = (valued: boolean) =>
    flags
      .filter(({ value }) => (value !== undefined) === valued)
      .flatMap(({ name, short, alias }) => [
        `--${name}`,
        ...(short ? [`-${short}`] : []),
        ...(alias ? [`--${alias}`] : []),
        ...(valued ? [] : [`--no-${name}`, `--${name}=false`]),
      ]);
  return { switches: of(false), valued: of(true) };
}

async function recordInterface(): Promise<void> {
  const promised = new Set([...namedIn('scripting.md'), ...COMMANDS.map(({ name }) => name)]);
  const exported = Object.keys((await import(join(ROOT, 'dist/index.js'))) as object);
  write(
    'exports',
    exported.filter((name) => promised.has(name)),
  );

  const shared = flagsOf(...COMMANDS).filter((flag) =>
    COMMANDS.every((command) => flagsOf(command).includes(flag)),
  );
  const own = COMMANDS.map((command) => [
    command.name,
    spellings(flagsOf(command).filter((flag) => !shared.includes(flag))),
  ]);
  write('commands', { shared: spellings(shared), own: Object.fromEntries(own) as object });

  for (const { name, sets } of flagsOf(...COMMANDS.filter((command) => command.name === 'config')))
    assert(
      !sets || new RegExp(`--(no-)?${name}( |=|$)`).test(SETTINGS.join(' ')),
      `Add --${name} to SETTINGS.`,
    );
  const print = async (flags: string) => {
    const { code, stdout, stderr } = await tasd(`config print ${flags}`, { cwd });
    assert.equal(code, 0, stderr);
    return stdout;
  };
  const settings = SETTINGS.map(async (flags) => ({
    flags,
    config: JSON.parse(await print(`${flags} -o json`)) as object,
  }));
  write('settings', await Promise.all(settings));
  writeFileSync(release.path('printed.yaml'), await print('-f tasd.yaml'));
}

async function exits(cluster: Cluster, code: number, args: string, options?: RunOptions) {
  const outcome = await cluster.tasd(args, { cwd, ...options });
  assert.equal(outcome.code, code, `tasd ${args}\n${outcome.stderr}${outcome.stdout.slice(0, 3000)}`);
  return outcome.stdout;
}

async function recordScript(cluster: Cluster, name: Script, script: readonly Step[]): Promise<void> {
  const steps: Step[] = [];
  for (const step of script) {
    const seen = observe(step, await exits(cluster, step.code, step.run));
    steps.push({ ...step, ...seen, json: seen.json?.filter(isDocumented) });
  }
  write(name, steps);
}

const isHistory = ({ metadata }: KubeObject) => /^tasd-(history$|revision-)/.test(metadata.name);

/** A ReplicaSet has the mark only because it copies the annotations of its Deployment. */
const isOrphaned = ({ kind, metadata }: KubeObject) =>
  kind !== 'ReplicaSet' && metadata.annotations?.['tasd/orphaned'] !== undefined;

/** The backup of a canary holds UIDs, which can be replaced only in plain text. */
function withPlainBackup(object: KubeObject): KubeObject {
  if (object.kind !== BACKUP.kind || object.metadata.name !== BACKUP.name) return object;
  const decode = (value: string) => Buffer.from(value, 'base64').toString();
  return { ...object, data: undefined, stringData: mapValues(object.data as Record<string, string>, decode) };
}

/** What tasd wrote, in an order in which it can be planted, less what belongs to this one cluster. */
async function snapshot({ api }: Cluster, baseline: Baseline, kinds = [CLAIM]): Promise<string[]> {
  const added = [...(await baseline.additions()), ...(await baseline.additions(kinds))];
  const live = await Promise.all(added.map((each) => api.get(refOf(each))));
  const rank = ({ kind }: KubeObject) =>
    kind === 'Namespace' ? -2 : ['DaemonSet', 'Deployment'].indexOf(kind);
  const applied = live
    .filter((object) => object !== undefined)
    .filter(
      (object) =>
        managedFieldsOf(object).some(
          ({ manager, operation }) => manager === 'tasd' && operation === 'Apply',
        ) ||
        isHistory(object) ||
        isOrphaned(object),
    )
    .sort((a, b) => rank(a) - rank(b));
  return applied.map((object) => {
    assert(!isTerminating(object), `${describe(object)} is terminating, which cannot be planted.`);
    const { name, namespace, labels, annotations } = object.metadata;
    const metadata = { name, namespace, labels, annotations, managedFields: managedFieldsOf(object) };
    // A canary's record holds whole objects, and its rollback goes by their UIDs.
    return JSON.stringify({ ...withPlainBackup(object), metadata, status: undefined })
      .replace(/\d{4}-\d\d-\d\dT[\d:]+Z/g, '2020-01-01T00:00:00Z')
      .replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, (uid) => {
        const owner = applied.find((each) => each.metadata.uid === uid);
        assert(owner, `${describe(object)} holds the UID of an object that is not recorded.`);
        return `<uid of ${describe(owner)}>`;
      });
  });
}

async function recordStack(cluster: Cluster, baseline: Baseline): Promise<void> {
  const { nodes } = cluster;
  await exits(cluster, 0, `deploy ${STACK} --wait`);
  const deployed = await snapshot(cluster, baseline);
  writeState('deployed', deployed);

  nodes.fate = (each) => (isTried(each) ? 'hold' : 'run');
  const canary = cluster.tasd(`deploy ${CANARY} --canary 1`, { cwd });
  await eventually(() => [...nodes.pods.values()].some(isTried));
  canary.child.kill('SIGKILL');
  await canary;
  await cluster.kubectl('delete lease tasd-lock -n kube-system');
  const tried = await snapshot(cluster, baseline);
  writeState(
    'canary',
    tried.filter((line) => !deployed.includes(line)),
  );
}

/** The removal gets as far as the workloads. */
async function recordRemoval(cluster: Cluster, baseline: Baseline): Promise<void> {
  await exits(cluster, 0, `deploy ${STACK} --wait`);
  const relay = await Relay.start(cluster.plane);
  relay.handle = (exchange) =>
    exchange.method === 'DELETE' && !/\/(daemonsets|deployments|leases)\//.test(exchange.path)
      ? exchange.answer(403, { kind: 'Status', message: 'no' })
      : exchange.forward();
  await exits(cluster, 1, 'remove', { env: { KUBECONFIG: relay.kubeconfig } }).finally(() => relay.close());
  writeState('removal', await snapshot(cluster, baseline));
}

/** The install has a label that STACK lacks. Only the orphan marks tell that tasd had applied it. */
async function recordOrphaned(cluster: Cluster, baseline: Baseline): Promise<void> {
  await exits(cluster, 0, `deploy ${STACK} --set rte.labels.stale=label --wait`);
  await exits(cluster, 0, 'remove --orphan');
  writeState('orphaned', await snapshot(cluster, baseline));
}

async function recordRevisions(cluster: Cluster, name: Revisions): Promise<void> {
  const { revisions } = JSON.parse(await exits(cluster, 0, 'history -o json')) as HistoryReport;
  const configs = revisions.map(async (entry) => ({
    entry: pick(entry, ['revision', 'user', 'tasdVersion', 'outcome', 'changes']),
    config: yaml.load(await exits(cluster, 0, `config get --show-secrets --revision ${entry.revision}`)),
  }));
  write(name, await Promise.all(configs));
}

/** Three deploys, each with another value in its Secret, and a rollback to the second. That one added a volume. */
async function recordHistory(cluster: Cluster, baseline: Baseline): Promise<void> {
  await exits(cluster, 0, 'deploy rte -f first.yaml --wait');
  // Nothing binds the volume, so these do not wait.
  for (const run of ['deploy rte -f second.yaml', 'deploy rte -f third.yaml', 'rollback'])
    await exits(cluster, 0, run);
  writeState('history', await snapshot(cluster, baseline));
  await recordRevisions(cluster, 'revisions');
  await recordScript(cluster, 'history-script', HISTORY_SCRIPT);
}

/** The third revision is deployed, although it shares the part of RTE with the second, which failed. */
async function recordFailedPart(cluster: Cluster, baseline: Baseline): Promise<void> {
  failBadImages(cluster);
  await exits(cluster, 0, 'deploy --wait');
  await exits(cluster, 1, `deploy rte --wait --set rte.image=${BAD_IMAGE}`);
  await exits(cluster, 0, 'deploy scheduler --wait --sched-verbose 5');
  writeState('failed-part', await snapshot(cluster, baseline));
  await recordRevisions(cluster, 'failed-part-revisions');
}

/** RTE's inventory lists a kept volume beside its members. The scheduler's inventory lists only what was kept. */
async function recordKept(cluster: Cluster, baseline: Baseline): Promise<void> {
  for (const run of ['deploy -f volumes.yaml', 'remove scheduler', 'deploy rte --reset-config --wait'])
    await exits(cluster, 0, run);
  writeState('kept', await snapshot(cluster, baseline));
  await recordScript(cluster, 'kept-script', KEPT_SCRIPT);
}

async function recordPolicies(cluster: Cluster, baseline: Baseline): Promise<void> {
  mixPolicies(cluster);
  await exits(cluster, 0, `deploy ${BY_POLICY} --wait`);
  writeState('policies', await snapshot(cluster, baseline));
}

/** One pool has a target of its own, one has another updater, and the other nodes are left alone. */
async function recordTargets(cluster: Cluster, baseline: Baseline): Promise<void> {
  const on = (node: string) => ({ nodeSelector: { 'kubernetes.io/hostname': node } });
  const pools = {
    gpu: { ...on('worker-0'), kubelet: { topologyManagerPolicy: 'restricted' } },
    cpu: { ...on('worker-1'), updater: 'nfd' },
    rest: { updater: 'none' },
  };
  await exits(cluster, 0, 'deploy -f -', {
    input: JSON.stringify({ apiVersion: 'tasd/v1', kind: 'Config', pools }),
  });
  writeState('targets', await snapshot(cluster, baseline));
}

async function recordRouting(cluster: Cluster, baseline: Baseline): Promise<void> {
  await cluster.plane.restartApiServer(WITH_MUTATING_POLICIES);
  await exits(cluster, 0, `deploy ${ROUTING} --wait`);
  writeState('routing', await snapshot(cluster, baseline, ROUTING_KINDS));
  await exits(cluster, 0, 'remove routing');
}

/** Starts a workload in each state that an audit of a snapshot can tell. */
async function startWorkloads(cluster: Cluster): Promise<void> {
  const on = (node: string, container: object) =>
    podSpec(container, { nodeSelector: { 'kubernetes.io/hostname': node } });
  const items = [
    namespace('team'),
    workload('Deployment', 'team/encoder', on('worker-0', guaranteed('2'))),
    workload('Deployment', 'team/legacy', on('worker-3', guaranteed('2'))),
    workload('Deployment', 'team/web'),
    workload('Deployment', 'team/batch', on('worker-0', guaranteed('2')), { replicas: 0 }),
    workload('StatefulSet', 'team/ledger', on('worker-0', guaranteed('12')), { replicas: 0 }),
  ];
  await cluster.kubectl('create -f -', { apiVersion: 'v1', kind: 'List', items });
  await cluster.kubectl('wait --for condition=Available deployment --all -n team');
  // A snapshot that is taken before the updaters have seen the pods would report stale topologies.
  await exits(cluster, 0, 'status --wait');
}

async function recordPools(cluster: Cluster, baseline: Baseline): Promise<void> {
  await exits(cluster, 0, `deploy ${FLEET} --wait`);
  writeState('pools', await snapshot(cluster, baseline));
  await recordScript(cluster, 'pools-script', POOLS_SCRIPT);
  await startWorkloads(cluster);
  cluster.nodes.kubelets.configs.set('worker-3', UNALIGNED);
  writeFileSync(release.path('snapshot.json'), await exits(cluster, 0, 'snapshot'));
  await recordScript(cluster, 'snapshot-script', SNAPSHOT_SCRIPT);
}

/** Leaves a node in each phase: handed to the operator, who had cordoned it; Reconfiguring; Verifying; Draining. */
async function recordMaintenance(cluster: Cluster): Promise<void> {
  const { nodes, api } = cluster;
  const maintain = (code: number, args: string) =>
    exits(cluster, code, `maintain ${args} --max-unavailable ${WORKERS}`);
  for (const name of nodes.kubelets.configs.keys()) nodes.kubelets.configs.set(name, UNALIGNED);
  await cluster.kubectl('cordon worker-0');
  await maintain(3, 'worker-0');
  await maintain(1, 'worker-1 --exec false');
  await maintain(1, 'worker-2 --exec true --wait-timeout 2s');
  await cluster.kubectl('create -f -', pod('default/slow', podSpec({}, { nodeName: 'worker-3' })));
  nodes.lingers = () => true;
  await maintain(1, 'worker-3 --force --drain-timeout 2s');
  const parts = [...nodes.kubelets.configs.keys()].sort().map(async (name) => {
    const node = await api.get<Node>({ ...NODE, name });
    assert(node?.spec?.unschedulable, `${name} is not in maintenance.`);
    const { apiVersion, kind, spec, metadata } = node;
    const managedFields = managedFieldsOf(node).filter(({ manager }) =>
      /^(tasd|kubectl)/.test(manager ?? ''),
    );
    // The simulated nodes register through tasd's client, so their labels only seem to be tasd's.
    return JSON.stringify(
      { apiVersion, kind, metadata: { name, annotations: metadata.annotations, managedFields }, spec },
      (key, value: unknown) => (key === 'f:labels' ? undefined : value),
    );
  });
  writeState('maintenance', await Promise.all(parts));
}

assert(!git('status', '--porcelain', 'src', 'manifests', 'bin'), 'Commit the source first.');
assert(!existsSync(release.path()), `${release.commit} is recorded already.`);
cpSync(join(FOLDER, 'inputs'), cwd, { recursive: true });
await recordInterface();
const cluster = await Cluster.start(WORKERS);
try {
  const baseline = await Baseline.take(cluster.api);
  prepareForScript(cluster);
  await recordScript(cluster, 'script', SCRIPT);
  for (const record of [
    recordStack,
    recordRemoval,
    recordOrphaned,
    recordHistory,
    recordFailedPart,
    recordKept,
    recordPolicies,
    recordTargets,
    recordPools,
    // These two come last, since nothing resets the API server's flags or the nodes.
    recordRouting,
    recordMaintenance,
  ]) {
    cluster.nodes.fate = () => undefined;
    cluster.nodes.kubelets.configs.set('worker-3', ALIGNED);
    await deleteClaims(cluster);
    await baseline.restore();
    await record(cluster, baseline);
  }
} finally {
  await cluster.stop();
}
for (const name of ONLY_FOR_RECORDING) rmSync(join(cwd, name));
console.log(`Recorded test/releases/${release.commit}.`);
