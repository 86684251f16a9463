import { canonical, groupBy } from '../base/data.js';
import { all, Failure, type Problem, problemsOf } from '../base/problem.js';
import { OLDEST_MINOR } from '../components/parts/images.js';
import type { Config } from '../config/config.js';
import { nodeChooser } from '../kube/node-selection.js';
import { isWorker } from '../kube/nodes.js';
import { describeFinding, errorsIn, fragmentFor, type KubeletFinding } from '../kubelet/findings.js';
import { checkKubelet } from '../kubelet/rules.js';
import { readKubeletFile, readKubelets } from '../kubelet/sources.js';
import { allSteps } from '../kubelet/steps.js';
import { minorOf, serverVersion } from '../platform/detect.js';
import type { Distribution } from '../platform/distribution.js';
import { offlineFacts } from '../platform/facts.js';
import { stackRules } from '../stack/rules.js';
import { assess, type Survey, survey } from './assess.js';
import { readRequest, rehearse, type StackOptions, type StackRequest } from './request.js';
import { inCluster, recorderFor, type Session } from './session.js';

export interface ValidateOptions extends StackOptions {
  /** Check the nodes with these labels, and not all workers. */
  readonly selector?: string;
  /** Check this KubeletConfiguration or configz reply, and no cluster. */
  readonly kubeletConfig?: string;
}

export interface ValidationResult extends Problem {
  /** Empty for the cluster as a whole, and for a file. */
  readonly node: string;
  readonly area: 'kubelet' | 'cluster';
  readonly component: string;
  readonly setting: string;
  readonly expected: string;
  readonly detected: string;
}

/** What puts a group of nodes with the same findings right. */
export interface Fix {
  readonly nodes: readonly string[];
  readonly kubeletConfig: Readonly<Record<string, unknown>>;
  readonly steps: readonly string[];
}

export interface ValidateReport {
  readonly success: boolean;
  /** False if something could not be checked, such as a node that did not answer. */
  readonly complete: boolean;
  readonly context: string;
  /** How many kubelets were checked. */
  readonly checked: number;
  readonly errors: readonly ValidationResult[];
  readonly warnings: readonly ValidationResult[];
  readonly fixes: readonly Fix[];
}

/** Refusals that no flag of deploy lifts, and what to call them. */
const BLOCKERS: Record<string, string> = {
  MissingPermissions: 'permissions',
  SecondUpdater: 'topology updater',
  IncompatibleCRD: 'CRD',
  Claimed: 'ownership',
  NewerFormat: 'inventory',
  DamagedInventory: 'inventory',
  UnknownKind: 'manifest',
  Invalid: 'manifest',
};
/** Refusals that a flag lifts. Any other problem means that the check could not be made. */
const LIFTABLE = [
  'NotOwned',
  'FieldConflict',
  'ImmutableField',
  'UpdaterInstalled',
  'RebootNotAllowed',
  'NoFingerprints',
  'UnknownPolicy',
];

function ofCluster(
  component: string,
  problem: Problem,
  expected = 'nothing that blocks a deploy',
  detected = problem.message,
): ValidationResult {
  return { node: '', area: 'cluster', component, setting: '', expected, detected, ...problem };
}

class Results {
  readonly errors: ValidationResult[] = [];
  readonly warnings: ValidationResult[] = [];
  readonly kubelets = new Map<string, KubeletFinding[]>();

  addKubelet(node: string, findings: KubeletFinding[]): void {
    this.kubelets.set(node, findings);
    for (const { severity, component, setting, expected, detected } of findings) {
      const finding = { component, setting, expected, detected };
      const hint = severity === 'error' ? "Apply the node's fix." : '';
      this[`${severity}s`].push({
        node,
        area: 'kubelet',
        ...finding,
        reason: 'KubeletSetting',
        message: describeFinding(finding),
        hint,
      });
    }
  }

  fixes(config: Config, distribution: Distribution): Fix[] {
    const failing = [...this.kubelets].filter(([, findings]) => errorsIn(findings).length > 0);
    return [...groupBy(failing, ([, findings]) => canonical(errorsIn(findings))).values()].map((group) => {
      const kubeletConfig = fragmentFor(group[0][1]);
      return {
        nodes: group.map(([node]) => node).filter(Boolean),
        kubeletConfig,
        steps: allSteps(kubeletConfig, config, distribution),
      };
    });
  }
}

async function checkDeploy(
  session: Session,
  request: StackRequest,
  surveyed: Survey,
  results: Results,
): Promise<void> {
  const run = { ...session, rules: stackRules(request.config, { preview: true }) };
  const { problems, advice } = await assess(run, request, surveyed, 'dry run').catch((error: unknown) => {
    session.api.signal.throwIfAborted();
    if (!(error instanceof Failure)) throw error;
    return { problems: problemsOf(error), advice: [] };
  });
  for (const problem of problems) {
    const blocker = BLOCKERS[problem.reason];
    if (blocker) results.errors.push(ofCluster(blocker, problem));
    else if (LIFTABLE.includes(problem.reason)) results.warnings.push(ofCluster('deploy', problem));
    else session.recorder.fail(new Failure(problem));
  }
  for (const { topic, blocking, message, hint } of advice)
    (blocking ? results.errors : results.warnings).push(
      ofCluster(topic, { reason: 'Placement', message, hint }),
    );
}

/** Checks the server's version, the workers' kubelets, and what would block a deploy. */
export async function validate(options: ValidateOptions = {}): Promise<ValidateReport> {
  const recorder = recorderFor({ onEvent: (event) => event.type !== 'warning' && options.onEvent?.(event) });
  const request = await readRequest(options, recorder);
  const choose = nodeChooser(options, isWorker);
  const results = new Results();
  const unreadable: ValidationResult[] = [];
  let { distribution } = offlineFacts(request.config);

  const checkCluster = async (session: Session) => {
    const { api } = session;
    const [surveyed, version] = await all([survey(api, request), serverVersion(api)]);
    ({ distribution } = surveyed.facts);
    if (minorOf(version) < OLDEST_MINOR) {
      const problem = {
        reason: 'OldServer',
        message: `The server is ${version}, older than 1.${OLDEST_MINOR}.`,
        hint: 'Upgrade the cluster.',
      };
      results.errors.push(ofCluster('API Version', problem, `1.${OLDEST_MINOR} or later`, version));
    }
    const checkKubelets = async () => {
      const nodes = choose(surveyed.facts.nodes ?? []);
      const { configs, unread } = await readKubelets(
        api,
        recorder,
        nodes.map(({ metadata }) => metadata.name),
      );
      for (const {
        metadata: { name: node },
        status,
      } of nodes) {
        const [config, problem] = [configs.get(node), unread.get(node)];
        if (config) results.addKubelet(node, checkKubelet(config, status?.capacity?.memory));
        if (problem)
          unreadable.push({
            ...ofCluster('configz', problem, 'a readable kubelet configuration'),
            node,
            area: 'kubelet',
          });
      }
    };
    await all([checkKubelets(), checkDeploy(session, request, surveyed, results)]);
  };

  let context = '';
  if (options.kubeletConfig === undefined) {
    rehearse(request);
    context = await inCluster(options, request.config, recorder, checkCluster);
  } else {
    results.addKubelet('', checkKubelet(await readKubeletFile(options.kubeletConfig)));
  }
  const unchecked = [
    ...recorder.errors.map((problem) => ofCluster('validation', problem, 'a cluster that can be checked')),
    ...unreadable,
  ];
  const errors = [...unchecked, ...results.errors];
  const warnings = [
    ...results.warnings,
    ...recorder.warnings.map((message) => ofCluster('deploy', { reason: 'Warning', message, hint: '' })),
  ];
  return {
    success: errors.length === 0,
    complete: unchecked.length === 0,
    context,
    checked: results.kubelets.size,
    errors,
    warnings,
    fixes: results.fixes(request.config, distribution),
  };
}
