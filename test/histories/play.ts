import { generate } from './generate.js';
import {
  checkRerun,
  checkReuse,
  checkRun,
  checkStoredConfig,
  violated,
  type Violation,
} from './invariants.js';
import type { Run } from './run.js';
import type { Stage } from './stage.js';
import { componentOf, isWorkload, poolOf, type State } from './state.js';
import { type Accident, type Command, commandLine, type Result, settingsOf } from './steps.js';

export interface Played {
  readonly seed: number;
  /** The steps as commands, and under each what it violated. */
  readonly transcript: readonly string[];
  /** The kinds of the violations. */
  readonly kinds: readonly string[];
  /** How each generated command ended. */
  readonly results: readonly Pick<Result, 'outcome' | 'errors'>[];
  readonly seconds: number;
}

function isBareReuse({ reuseConfig, file, flags }: Command): boolean {
  return reuseConfig === true && !file && !flags;
}

function isWholeDeploy({ verb, components, pools }: Command): boolean {
  return verb === 'deploy' && !components && !pools;
}

class History {
  readonly transcript: string[] = [];
  readonly kinds = new Set<string>();
  readonly results: Pick<Result, 'outcome' | 'errors'>[] = [];
  /** A run ended halfway, so a later one may delete what that run left. */
  private unfinished = false;
  /** No accident and no run for single pools has made the cluster differ from its stored config. */
  private exact = true;
  private past: Run['past'] = { runs: [], states: [] };

  constructor(
    private readonly stage: Stage,
    private state: State,
  ) {}

  async suffer(accident: Accident): Promise<void> {
    const { line, after } = (await this.stage.suffer(accident, this.state)) ?? {};
    if (!line || !after) return;
    this.transcript.push(line);
    this.exact = false;
    this.state = after;
    this.past = { ...this.past, states: [...this.past.states, after] };
  }

  /** The checks that deploy are dry runs until the `last` step, or they would repair every accident at once. */
  async play(command: Command, last: boolean): Promise<void> {
    const { result } = await this.run(
      command,
      isBareReuse(command) && !this.unfinished ? checkReuse : undefined,
    );
    const { outcome, errors } = result;
    this.results.push({ outcome, errors });
    if (outcome === 'refused') return;
    if (outcome !== 'done') this.unfinished = true;
    else if (isWholeDeploy(command)) this.unfinished = false;
    if (this.unfinished || command.orphan || (command.verb === 'deploy' && command.pools)) this.exact = false;
    // The pool without a selector takes a removed pool's nodes only at its next deploy.
    if (
      command.verb === 'remove' &&
      this.state.objects.some(({ metadata }) => metadata.name.endsWith('-rest'))
    )
      this.exact = false;
    if (outcome !== 'done') return;

    await this.run({ ...command, stop: undefined }, checkRerun, true);
    await this.deployStoredConfig(command, !last);
    if (!this.unfinished)
      await this.run({ verb: 'deploy', reuseConfig: true, dryRun: !last }, checkReuse, true);
  }

  async run(command: Command, check?: (run: Run) => Violation[], isCheck = false): Promise<Run> {
    const run = { ...(await this.stage.run(command, this.state)), past: this.past };
    this.past = { ...this.past, runs: [...this.past.runs, run] };
    const violations = [...checkRun(run), ...(check?.(run) ?? [])];
    const { outcome, errors } = run.result;
    if (!isCheck || violations.length > 0 || run.after !== this.state) {
      this.transcript.push(commandLine(outcome === 'stopped' ? command : { ...command, stop: undefined }));
      if (outcome === 'refused' || outcome === 'failed')
        this.transcript.push(...errors.map(({ reason, message }) => `# ${outcome}, ${reason}: ${message}`));
    }
    this.note(violations);
    this.state = run.after;
    return run;
  }

  /** After a deploy, the stored config must match what it deployed. After another command, it must match all that is left. */
  private async deployStoredConfig(command: Command, dryRun: boolean): Promise<void> {
    const workloads = this.state.objects.filter(isWorkload);
    const left = [...new Set(workloads.flatMap((each) => componentOf(each) ?? []))];
    if (command.verb !== 'deploy' && (!this.exact || left.length === 0)) return;
    const { components, pools } =
      command.verb === 'deploy' ? command : { components: left, pools: undefined };
    // By the stored config, the pool without a selector takes the nodes of the pools that are not installed.
    const isMissing = (pool: string) => !workloads.some((each) => componentOf(each) && poolOf(each) === pool);
    if (pools?.includes('rest') && Object.keys(settingsOf(command).pools ?? {}).some(isMissing)) return;
    // Routing brings the scheduler along, so its own config is not enough.
    const only = components?.length === 1 && components[0] !== 'routing' ? components[0] : undefined;
    const component = pools ? 'topology-updater' : only;
    const { file, problems, disagree } = await this.stage.driver.storedConfig(component);
    // Components that were deployed one by one may have no config in common.
    if (!file && this.exact && !disagree)
      this.note(violated('the stored config could not be read', problems));
    // tasd warns of a config that is partial.
    if (file && problems.length === 0)
      await this.run({ verb: 'deploy', components, pools, file, dryRun }, checkStoredConfig, true);
  }

  private note(violations: readonly Violation[]): void {
    for (const { kind, details } of violations) {
      this.kinds.add(kind);
      this.transcript.push(`# VIOLATION: ${kind}: ${details.join(', ')}`);
    }
  }
}

/** Plays the history of a seed to its end, past any violation. */
export async function play(stage: Stage, seed: number): Promise<Played> {
  const started = performance.now();
  const history = new History(stage, await stage.reset());
  // The history before may have given the CRD up.
  const flags = { deploy: { adopt: true } };
  const { result } = await history.run({ verb: 'deploy', components: ['api'], resetConfig: true, flags });
  if (result.outcome !== 'done')
    throw new Error(`Seed ${seed} could not start:\n${history.transcript.join('\n')}`);
  const steps = generate(seed);
  for (const step of steps)
    await ('accident' in step ? history.suffer(step) : history.play(step, step === steps.at(-1)));
  return {
    seed,
    transcript: history.transcript,
    kinds: [...history.kinds],
    results: history.results,
    seconds: (performance.now() - started) / 1000,
  };
}
