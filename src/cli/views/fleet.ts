import type { RunEvent } from '../../kube/recorder.js';
import type { Progress } from './progress.js';
import { plain, type Sink, type Terminal } from './terminal.js';

export interface FleetRow {
  readonly name: string;
  readonly wave: number;
  /** `done`, `failed` or `skipped`, or the command's `negativeOutcome` if it exited 3. */
  readonly outcome: string;
  readonly summary: string;
}

const COLOURS: Partial<Record<string, 'green' | 'red' | 'dim'>> = {
  done: 'green',
  failed: 'red',
  skipped: 'dim',
};
/** In a fleet with more clusters than this, only the clusters that are being worked on have a live row. */
const MOST_ROWS = 16;

/**
 * Shows the output of many clusters. In a pipe each line names its cluster. In a terminal each cluster has a live row.
 */
export class FleetView {
  private names: readonly string[] = [];
  /** Each cluster's output, which a terminal shows only after the live rows are gone. */
  private readonly blocks = new Map<string, (() => void)[]>();
  /** The text that each cluster's plan has printed, so that its real run does not print it again. */
  private readonly said = new Map<string, Set<string>>();
  private held?: (() => void)[];

  constructor(
    private readonly terminal: Terminal,
    private readonly progress: Progress,
    private readonly verbosity: number,
  ) {}

  /** Holds back all output while `login` runs, since a login may prompt. */
  readonly pausedFor = async <T>(login: () => Promise<T>): Promise<T> => {
    const held: (() => void)[] = (this.held = []);
    try {
      return await this.progress.pausedFor(login);
    } finally {
      this.held = undefined;
      for (const write of held) write();
    }
  };

  begin(names: readonly string[]): void {
    this.names = names;
    for (const name of names) this.setRow(name, 'waiting', false);
  }

  /** Opens the output of one cluster's run. `end` takes the run's summary, and whether to show its results. */
  open(name: string, activity: string) {
    const [earlier, now] = [this.said.get(name), new Set<string>()];
    this.said.set(name, now);
    const results: (() => void)[] = [];
    const remarks = this.blocks.get(name) ?? [];
    this.blocks.set(name, remarks);
    const redirect = (sink: Sink, block: (() => void)[]) =>
      sink.redirected((text) => {
        now.add(text);
        if (earlier?.has(text)) return;
        if (sink.live) block.push(() => sink.write(text));
        else this.whenFree(() => sink.write(text.replace(/^(?=[^])/gm, () => `[${plain(name)}] `)));
      });
    const waits = new Map<string, string>();
    const onEvent = (event: RunEvent) => {
      if (event.type !== 'progress') return;
      if (event.status === undefined) waits.delete(event.subject);
      else waits.set(event.subject, `${event.status} (${event.brief ?? event.subject})`);
      this.setRow(name, [...waits.values()][0] ?? activity, true);
    };
    const end = (summary: string, shown: boolean) => {
      if (shown) remarks.push(...results);
      this.setRow(name, summary, false);
    };
    this.setRow(name, activity, true);
    const { out, err } = this.terminal;
    return { terminal: { out: redirect(out, results), err: redirect(err, remarks) }, onEvent, end };
  }

  flush(): void {
    const { out, err } = this.terminal;
    const sink = out.live ? out : err;
    for (const name of this.names) {
      const block = this.blocks.get(name) ?? [];
      if (block.length === 0) continue;
      sink.line([`${name}:`, sink.paint.bold]);
      for (const write of block) write();
      sink.line();
    }
  }

  table(rows: readonly FleetRow[]): void {
    const { out } = this.terminal;
    if (!out.live) {
      for (const { name, outcome, summary } of rows)
        out.line(`[${name}] ${outcome}${summary && `: ${summary}`}`);
      return;
    }
    const width = Math.max(7, ...rows.map(({ name }) => name.length));
    const waves = rows.some(({ wave }) => wave !== rows[0]?.wave);
    const start = (name: string, wave: string, outcome: string) =>
      `${name.padEnd(width)}  ${waves ? wave.padEnd(6) : ''}${outcome.padEnd(10)}`;
    out.line([`${start('CLUSTER', 'WAVE', 'OUTCOME')} DETAILS`, out.paint.bold]);
    for (const { name, wave, outcome, summary } of rows)
      out.labelled(
        start(name, String(wave), outcome),
        summary || '-',
        out.paint[COLOURS[outcome] ?? 'yellow'],
      );
  }

  private whenFree(write: () => void): void {
    if (this.held) this.held.push(write);
    else write();
  }

  private setRow(subject: string, status: string, working: boolean): void {
    if (!this.terminal.err.live || this.verbosity === 0) return;
    this.progress.show({
      type: 'progress',
      subject,
      status: working || this.names.length <= MOST_ROWS ? status : undefined,
    });
  }
}
