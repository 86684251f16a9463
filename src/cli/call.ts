import { isUndefined, kebabCase, omitBy, uniq } from 'es-toolkit';
import { usageError } from '../base/errors.js';
import { suggest } from '../base/text.js';
import type { FleetMember } from '../fleet/members.js';
import type { DeployOptions } from '../install/deploy.js';
import type { RunEvent } from '../kube/recorder.js';
import type { ValidateOptions } from '../prepare/validate.js';
import { OptionsError } from '../stack/command/check-options.js';
import type { Options } from '../stack/command/options.js';
import type { Report } from '../stack/command/session.js';
import type { Config } from '../stack/config/config.js';
import { configFrom, type Layers } from '../stack/config/load.js';
import { GIVE_A_VALUE, isBlank } from '../stack/settings/values.js';
import { ignoredByCommand, ignoredByRun, refuseIgnoredScope } from './ignored.js';
import type { Parsed } from './parsed.js';
import { loadSettings } from './settings.js';
import { type CommandSpec, flagsOf } from './spec.js';
import { Progress } from './views/progress.js';
import type { Streams, Terminal } from './views/terminal.js';

type CommonOptions = DeployOptions & Pick<ValidateOptions, 'selector' | 'from' | 'offline'>;

/**
 * Refuses an empty argument or flag value, which is what an unset shell variable expands to.
 * Such a value must never fall back to the default, which is often "all".
 */
function refuseBlankWords({ given, args }: Parsed, spec: CommandSpec): void {
  const refuse = (subject: string, words: readonly unknown[]) => {
    const blank = words.find((word) => typeof word === 'string' && isBlank(word));
    if (blank !== undefined) throw usageError(`${subject} cannot be ${JSON.stringify(blank)}.`, GIVE_A_VALUE);
  };
  refuse(`The argument of ${spec.name}`, args);
  for (const { name, mayBeEmpty } of flagsOf(spec))
    if (!mayBeEmpty) refuse(`--${name}`, [given.get(name)].flat());
}

/** One invocation of a command: its arguments, its settings and where its output goes. */
export class Call {
  readonly args: readonly string[];
  /** Whether the report is wanted as data, be that JSON or YAML. */
  readonly json: boolean;
  readonly format: string;
  readonly verbosity: number;
  readonly progress: Progress;
  connected = false;
  /** Is called with each event, after the progress display has shown the event. */
  listen?: (event: RunEvent) => void;
  /** The command's JSON report, and a short summary for a fleet's table. */
  result?: { readonly report: object; readonly summary: string };
  /** The warnings about flags that have no effect. They are added to the warnings of a JSON report. */
  readonly ignored: string[] = [];
  private loaded?: Promise<Layers>;

  constructor(
    readonly parsed: Parsed,
    readonly spec: CommandSpec,
    readonly terminal: Terminal,
    readonly env: Streams['env'],
    readonly signal: AbortSignal,
    /** The cluster that this call runs on, if the call is part of a run on a fleet. */
    readonly member?: FleetMember & Pick<Options, 'onEvent'>,
  ) {
    ({ args: this.args, json: this.json } = parsed);
    refuseBlankWords(parsed, spec);
    refuseIgnoredScope(spec, parsed.given, this.args);
    const formats = uniq([spec.format ?? 'text', 'json', 'yaml', spec.otherFormat ?? 'json']);
    const format = (this.format = this.text('output')?.toLowerCase() ?? spec.format ?? 'text');
    if (!formats.includes(format))
      throw usageError(`${spec.name} has no output format "${format}".`, suggest(format, formats));
    this.verbosity = this.has('quiet') ? 0 : (this.integer('verbose') ?? 1);
    this.progress = new Progress(terminal, this.verbosity);
    const stdin = [...parsed.given.values(), ...this.args].flat().filter((value) => value === '-');
    if (stdin.length > 1)
      throw usageError('Only one input can come from stdin.', 'Give the others as files.');
    if (!member) this.warn(ignoredByCommand(spec, parsed.given, this.args));
  }

  /**
   * The arguments, or undefined if there are none. The library refuses an empty list, and takes undefined as "default".
   */
  get names(): readonly string[] | undefined {
    return this.args.length > 0 ? this.args : undefined;
  }

  has(flag: string, fallback = false): boolean {
    return (this.parsed.given.get(flag) ?? fallback) === true;
  }

  text(flag: string): string | undefined {
    const value = this.parsed.given.get(flag);
    return typeof value === 'string' ? value : undefined;
  }

  /** The values of a flag that may be repeated. */
  each(flag: string): string[] | undefined {
    const values = this.parsed.given.get(flag);
    return Array.isArray(values) ? values : undefined;
  }

  /** The values of a flag that may be repeated, with each value also split at its commas. */
  list(flag: string): string[] | undefined {
    return this.each(flag)?.flatMap((text) => text.split(',').map((name) => name.trim()));
  }

  integer(flag: string, text = this.text(flag)): number | undefined {
    if (text !== undefined && !/^\d+$/.test(text))
      throw usageError(`--${flag} cannot be "${text}".`, 'Give a whole number.');
    return text === undefined ? undefined : Number(text);
  }

  /** The argument, which must be one of the command's choices. */
  choice(): string {
    const [word = ''] = this.args;
    const choices = this.spec.choices ?? [];
    if (!choices.includes(word.toLowerCase()))
      throw usageError(`${this.spec.name} does not know "${word}".`, suggest(word, choices));
    return word.toLowerCase();
  }

  /** Whether a flag was given at all. --flag=false counts as given. */
  wasGiven(flag: string): boolean {
    return this.parsed.given.has(flag);
  }

  async config(): Promise<Config> {
    return configFrom(await this.layers());
  }

  /** The options for the flags that mean the same to every command. A flag that was not given has no key. */
  commonOptions(): CommonOptions {
    const given: CommonOptions = {
      // The library refuses a word that names no component.
      components: (this.spec.argument === '[component...]'
        ? this.names
        : undefined) as CommonOptions['components'],
      pools: this.list('pool'),
      selector: this.each('selector')?.join(','),
      from: this.each('from'),
      offline: this.onOff('offline'),
      dryRun: this.onOff('dry-run'),
      reuseConfig: this.onOff('reuse-config'),
      resetConfig: this.onOff('reset-config'),
      deleteData: this.onOff('delete-data'),
      allowStranded: this.onOff('allow-stranded'),
      takeOwnership: this.onOff('take-ownership'),
    };
    return omitBy(given, isUndefined);
  }

  /** The common options, plus the config, the abort signal and the event listener. */
  async options(): Promise<CommonOptions> {
    return {
      ...this.commonOptions(),
      config: await this.layers(),
      signal: this.signal,
      env: this.env,
      onEvent: (event) => this.show(event),
      inFleet: this.member,
    };
  }

  /** Restates an error about a function's options, so that it names the flags that the user typed. */
  readonly inTermsOfFlags = (error: unknown): never => {
    throw error instanceof OptionsError
      ? new OptionsError(error.faults, (option) => this.spell(option))
      : error;
  };

  warn(messages: readonly string[]): void {
    this.ignored.push(...messages);
    for (const message of messages) this.progress.show({ type: 'warning', message });
  }

  /** The layers of the config. They are read only once, since stdin cannot be read again. */
  layers(): Promise<Layers> {
    if (this.member) return Promise.resolve(this.member.layers);
    return (this.loaded ??= loadSettings(this.spec, this.parsed.given, this.env).then((over) => over([])));
  }

  private onOff(flag: string): boolean | undefined {
    return this.wasGiven(flag) ? this.has(flag) : undefined;
  }

  /** The flag that stands for an option of the library. An option that has no flag is the command's argument. */
  private spell(option: string): string {
    const name = kebabCase(option);
    const flag = [name, name.replace(/s$/, '')].find((each) => this.wasGiven(each));
    return flag ? `--${flag}` : `The argument of ${this.spec.name}`;
  }

  private show(event: RunEvent): void {
    if (event.type === 'unused') this.warn(ignoredByRun(this.spec, this.parsed.given, this.args, event));
    if (event.type !== 'context' || !this.connected) this.progress.show(event);
    this.connected ||= event.type === 'context';
    this.listen?.(event);
    this.member?.onEvent?.(event);
  }

  /** Keeps the report, and prints it if JSON is wanted. A fleet prints its clusters' reports together. */
  conclude(report: object, summary: string): void {
    this.result = { report, summary };
    if (this.json && !this.member) this.terminal.out.json(report);
  }

  /** Ends the progress display, and prints a report as JSON or through `view`, then its errors. */
  async present(report: Pick<Report, 'errors' | 'warnings'>, view: () => void, summary = ''): Promise<void> {
    await this.progress.close();
    this.conclude(
      { ...report, warnings: [...this.ignored, ...report.warnings] },
      summary || (report.errors[0]?.reason ?? ''),
    );
    if (!this.json) view();
    this.terminal.err.problems(report.errors);
  }
}
