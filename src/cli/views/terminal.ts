import { Chalk, type ChalkInstance } from 'chalk';
import { asJson, groupBy } from '../../base/data.js';
import type { Problem } from '../../base/finding.js';
import { toJson } from '../../base/json.js';
import { toYaml } from '../../base/yaml.js';

const MOST_ALIKE = 3;

export interface Streams {
  readonly stdout: NodeJS.WriteStream;
  readonly stderr: NodeJS.WriteStream;
  readonly env: Readonly<Record<string, string | undefined>>;
}

export type Style = (text: string) => string;
/** A piece of a line. Its style is applied after `plain` has removed the control characters from its text. */
export type Span = string | readonly [text: string, style: Style];

/** Text from the cluster, such as a container's last words, must not be able to drive the terminal. */
export function plain(text: string): string {
  return text.replace(
    // eslint-disable-next-line no-control-regex
    /\u001b\[[\d;?]*[a-z]|[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069]/gi,
    '',
  );
}

const QUOTED_COMMAND = /"(tasd|kubectl) [^"\n]*"/g;
/** Stands for a space at which no line may break. It cannot occur in a text, since `plain` removes it. */
const GLUE = '\0';

/**
 * Breaks text at spaces, indenting every line but the first.
 * A word or a quoted command stays whole, so that it can be pasted.
 */
export function wrap(text: string, width: number, indent: string): string {
  const room = Math.max(20, width - indent.length);
  const lines = plain(text)
    .replace(QUOTED_COMMAND, (quoted) => quoted.replaceAll(' ', GLUE))
    .split('\n')
    .flatMap((line) =>
      line.length <= room ? [line] : (line.match(new RegExp(`\\S.{0,${room - 1}}(?=\\s|$)|\\S+`, 'g')) ?? []),
    );
  return lines.join(`\n${indent}`).replaceAll(GLUE, ' ');
}

/** The first few of many similar messages, one a line, with a count of the rest. */
export function someOf(messages: readonly string[]): string {
  const shown = messages.length > MOST_ALIKE + 1 ? messages.slice(0, MOST_ALIKE) : messages;
  const rest = messages.length - shown.length;
  return [...shown, ...(rest > 0 ? [`... and ${rest} more like these; -o json lists them all.`] : [])].join(
    '\n',
  );
}

/** One output stream, with what it can show. */
export class Sink {
  readonly paint: ChalkInstance;
  /** Whether it can redraw lines. */
  readonly live: boolean;
  /** The sink's text is shown later, with that of other clusters, so no live progress is drawn on it. */
  deferred = false;
  /** Makes the method `json` write YAML. */
  asYaml = false;
  /** Called around each write, so that live progress gets out of the way. */
  around = (write: () => void) => {
    write();
  };

  constructor(
    readonly stream: NodeJS.WriteStream,
    private readonly env: Streams['env'],
    colour: boolean,
  ) {
    // A terminal that nobody has sized, as in some containers, has no width, and a spinner would erase lines for ever.
    this.live = stream.isTTY && env.TERM !== 'dumb' && stream.columns !== 0;
    const forced = !!env.FORCE_COLOR && !/^(0|false)$/.test(env.FORCE_COLOR);
    this.paint = new Chalk({ level: colour && !env.NO_COLOR && (this.live || forced) ? 1 : 0 });
  }

  /** A copy of this sink that hands its text to `write`. */
  redirected(write: (text: string) => void): Sink {
    return Object.assign(new Sink(this.stream, this.env, this.paint.level > 0), { write, deferred: true });
  }

  /** The width to lay tables out for. */
  get columns(): number {
    return (this.live && this.stream.columns) || Number(this.env.COLUMNS) || 80;
  }

  /**
   * Writes a line without control characters.
   * All text for people goes through here, so no view has to know which text comes from the cluster.
   */
  line(...spans: Span[]): void {
    const shown = spans.map((span) => (typeof span === 'string' ? plain(span) : span[1](plain(span[0]))));
    this.write(`${shown.join('')}\n`);
  }

  /** Writes text as it is. Use it only for formats that escape control characters themselves. */
  write(text: string): void {
    this.around(() => this.stream.write(text));
  }

  json(value: unknown, indent = '  '): void {
    if (this.asYaml) {
      this.write(toYaml(asJson(value)));
      return;
    }
    const escape = (control: string) => `\\u00${control.charCodeAt(0).toString(16)}`;
    this.write(`${toJson(value, indent).replace(/[\u007f-\u009f]/g, escape)}\n`);
  }

  /** Writes "label text". A terminal gets it wrapped. A pipe gets it on one line, so that it can be searched. */
  labelled(label: string, text: string, style: Style = String): void {
    this.line(
      [label.replaceAll('\n', ' '), style],
      ` ${wrap(text, this.live ? this.columns : Infinity, ' '.repeat(label.length + 1))}`,
    );
  }

  /** Writes text that is part of a layout, so it is wrapped in a pipe too. */
  wrapped(text: string, indent = '', style: Style = String): void {
    this.line(indent, [wrap(text, this.columns, indent), style]);
  }

  /** Prints errors. In a terminal, errors with the same reason and hint are printed as one group. */
  problems(problems: readonly Problem[]): void {
    const groups = this.live
      ? [...groupBy(problems, ({ reason, hint }) => `${reason} ${hint}`).values()]
      : problems.map((each) => [each] as const);
    for (const group of groups)
      this.problem({ message: someOf(group.map(({ message }) => message)), hint: group[0].hint });
  }

  problem(
    { message, hint }: Pick<Problem, 'message' | 'hint'>,
    severity: 'error' | 'warning' = 'error',
  ): void {
    this.labelled(`${severity}:`, message, severity === 'error' ? this.paint.red.bold : this.paint.yellow);
    if (hint) this.labelled('  fix:'.padStart(severity.length + 1), hint, this.paint.cyan);
  }
}

/** Results go to `out`; progress, warnings and errors to `err`. */
export interface Terminal {
  readonly out: Sink;
  readonly err: Sink;
}

export function openTerminal({ stdout, stderr, env }: Streams, colour: boolean): Terminal {
  return { out: new Sink(stdout, env, colour), err: new Sink(stderr, env, colour) };
}
