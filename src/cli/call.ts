import { uniq } from 'es-toolkit';
import { usageError } from '../base/errors.js';
import { suggest } from '../base/text.js';
import type { Config } from '../config/config.js';
import { checkConsistency } from '../config/consistency.js';
import { type Layers, mergeLayers } from '../config/load.js';
import type { RunEvent } from '../engine/recorder.js';
import type { FleetMember } from '../operations/fleet.js';
import {
  type Controls,
  type Link,
  type Request,
  requestOf,
  type StackRequest,
} from '../operations/request.js';
import type { Report } from '../operations/session.js';
import { readSelection, readStackRequest, type StackChoice } from '../operations/stack-request.js';
import { Progress } from '../output/progress.js';
import type { Streams, Terminal } from '../output/terminal.js';
import type { CommandSpec } from './catalogue.js';
import type { Parsed } from './execute.js';
import { ignoredByCommand, ignoredByRun } from './ignored.js';
import { loadSettings } from './settings.js';

export const EXIT = { done: 0, failed: 1, usage: 2, no: 3 } as const;

/** One invocation of a command: its arguments, its settings and where its output goes. */
export class Call {
  readonly args: readonly string[];
  /** Whether the report is wanted as data, be that JSON or YAML. */
  readonly json: boolean;
  readonly format: string;
  readonly verbosity: number;
  readonly progress: Progress;
  connected = false;
  /** Told of each event, after the progress display. */
  listen?: (event: RunEvent) => void;
  /** Its JSON report, and a few words for a fleet's table. */
  result?: { readonly report: object; readonly summary: string };
  /** Of flags that have no effect. They join the warnings of a JSON report. */
  readonly ignored: string[] = [];
  private loaded?: Promise<Layers>;
  private read?: Promise<StackRequest>;

  constructor(
    readonly parsed: Parsed,
    readonly spec: CommandSpec,
    readonly terminal: Terminal,
    readonly env: Streams['env'],
    readonly signal: AbortSignal,
    /** For the run on one cluster of a fleet. */
    private readonly member?: FleetMember & Pick<Controls, 'onEvent'>,
  ) {
    ({ args: this.args, json: this.json } = parsed);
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

  /** The same for names, of which one value may have several with commas. */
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

  /** Whether a flag was given at all. */
  gave(flag: string): boolean {
    return this.parsed.given.has(flag);
  }

  async config(): Promise<Config> {
    return checkConsistency(mergeLayers(await this.layers()));
  }

  async request(): Promise<Request> {
    return requestOf(await this.config(), this.controls);
  }

  /** The request without its extras. */
  async selection(): Promise<StackRequest> {
    const layers = await this.layers();
    return (await readSelection(layers, this.stackChoice, this.controls)).request;
  }

  /** Read once, since stdin cannot be read again. */
  stackRequest(): Promise<StackRequest> {
    return (this.read ??= this.layers().then(async (layers) => {
      const request = await readStackRequest(layers, this.stackChoice, this.controls);
      this.warn(ignoredByRun(this.spec, this.parsed.given, this.stackChoice.words, request));
      return request;
    }));
  }

  warn(messages: readonly string[]): void {
    this.ignored.push(...messages);
    for (const message of messages) this.progress.show({ type: 'warning', message });
  }

  layers(): Promise<Layers> {
    if (this.member) return Promise.resolve(this.member.layers);
    return (this.loaded ??= loadSettings(this.spec, this.parsed.given, this.env).then((over) => over([])));
  }

  private get stackChoice(): StackChoice {
    const words = this.spec.argument === '[component...]' ? this.args : [];
    return {
      words,
      pools: this.list('pool'),
      checksOnly: this.spec.name === 'validate',
      reuseConfig: this.has('reuse-config'),
      resetConfig: this.has('reset-config'),
      masksSecrets: this.spec.name === 'render' && !this.has('show-secrets'),
    };
  }

  private get controls(): Link {
    const onEvent = (event: RunEvent) => {
      if (event.type !== 'context' || !this.connected) this.progress.show(event);
      this.connected ||= event.type === 'context';
      this.listen?.(event);
      this.member?.onEvent?.(event);
    };
    const consents = { deleteData: this.has('delete-data'), allowStranded: this.has('allow-stranded') };
    return { signal: this.signal, env: this.env, onEvent, connection: this.member?.connection, ...consents };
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
