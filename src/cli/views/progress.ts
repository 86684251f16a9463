import type { Ora } from 'ora';
import { formatElapsed } from '../../base/time.js';
import type { RunEvent } from '../../kube/recorder.js';
import { plain, type Terminal } from './terminal.js';

const FIRST_LINE_MS = 400;
const NEXT_LINE_MS = 2000;
const MOST_ROWS = 16;

/** Shows events on stderr: live in a terminal, and in a pipe as a plain line now and then. */
export class Progress {
  private readonly started = performance.now();
  private readonly rows = new Map<string, { brief?: string; status: string }>();
  private readonly printed = new Map<string, string>();
  private spinner?: Promise<Ora>;
  private timer?: NodeJS.Timeout;
  private closed = false;
  private paused = false;

  /** At verbosity 0 only warnings show; from 4, every request. */
  constructor(
    private readonly terminal: Terminal,
    private readonly verbosity: number,
  ) {}

  get elapsed(): string {
    return formatElapsed(performance.now() - this.started);
  }

  show(event: RunEvent): void {
    const { err } = this.terminal;
    if (event.type === 'warning') err.labelled('warning:', event.message, err.paint.yellow);
    if (event.type === 'output') err.line([`${event.node} |`, err.paint.dim], ` ${event.message}`);
    // In a terminal, a fleet shows one live row for each cluster instead of the events below.
    if (this.verbosity === 0 || (err.live && err.deferred && event.type !== 'request')) return;
    if (event.type === 'context') err.line([`Context: ${event.context} (${event.server})`, err.paint.dim]);
    if (event.type === 'info') err.labelled('==>', event.message, err.paint.blue);
    if (event.type === 'request' && this.verbosity >= 4)
      err.line([`[${this.elapsed}] ${event.message}`, err.paint.dim]);
    if (event.type !== 'progress') return;
    if (event.status === undefined) this.rows.delete(event.subject);
    else this.rows.set(event.subject, { brief: event.brief, status: event.status });
    this.schedule(err.live ? 100 : FIRST_LINE_MS);
  }

  /** Takes the rows off the screen while `work` runs. */
  async pausedFor<T>(work: () => Promise<T>): Promise<T> {
    this.paused = true;
    await this.erase();
    return work().finally(() => (this.paused = false));
  }

  async close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.timer);
    await this.erase();
  }

  private async erase(): Promise<void> {
    const spinner = await this.spinner;
    if (spinner?.isSpinning) spinner.stop();
  }

  private schedule(ms: number): void {
    if (this.closed) return;
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      if (this.terminal.err.live) void this.draw();
      else this.print();
      if (this.rows.size > 0) this.schedule(this.terminal.err.live ? 100 : NEXT_LINE_MS);
    }, ms).unref();
  }

  private print(): void {
    for (const [subject, { status }] of this.rows) {
      if (this.printed.get(subject) !== status)
        this.terminal.err.line(`[${this.elapsed}] ${subject}: ${status}`);
      this.printed.set(subject, status);
    }
  }

  private async draw(): Promise<void> {
    const { err } = this.terminal;
    const spinner = await (this.spinner ??= this.startSpinner());
    if (this.closed || this.paused) return;
    const rows = [...this.rows].slice(0, MOST_ROWS).map(([subject, { brief = subject, status }], index) => {
      const tail = `: ${status.slice(0, Math.max(10, err.columns - 15 - Math.min(brief.length, 30)))}${index === 0 ? ` (${this.elapsed})` : ''}`;
      const room = err.columns - 3 - tail.length;
      const name = subject.length > room ? brief : subject;
      return `${name.length > room ? `${name.slice(0, Math.max(0, room - 1))}…` : name}${tail}`;
    });
    const text = plain(rows.join('\n  '));
    if (rows.length === 0) spinner.stop();
    else if (spinner.isSpinning) spinner.text = text;
    else spinner.start(text);
  }

  private async startSpinner(): Promise<Ora> {
    const { out, err } = this.terminal;
    const { default: ora } = await import('ora');
    // Left alone, ora would take over stdin and the cursor, and with them the handling of Ctrl-C.
    const spinner = ora({
      stream: err.stream,
      isEnabled: true,
      discardStdin: false,
      hideCursor: false,
      color: err.paint.level > 0 && 'cyan',
    });
    out.around = err.around = (write) => {
      if (spinner.isSpinning) spinner.clear();
      write();
    };
    return spinner;
  }
}
