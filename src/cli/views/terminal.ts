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
/** A piece of a line. Its style is applied after it is cleaned. */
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
/** Stands for a space at which no line may break. `plain` leaves none in a text. */
const GLUE = '\0';

/** Breaks text at spaces, indenting every line but the first. A word or a quoted command stays whole, so that it can be pasted. */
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

/** The first few of many like messages, a line each. */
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
  /** Its text is shown later, among that of others, so nothing is drawn on it. */
  deferred = false;
  /** `json` writes YAML. */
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

  /** The same sink, with its text handed to `write`. */
  redirected(write: (text: string) => void): Sink {
    return Object.assign(new Sink(this.stream, this.env, this.paint.level > 0), { write, deferred: true });
  }

  /** The width to lay tables out for. */
  get columns(): number {
    return (this.live && this.stream.columns) || Number(this.env.COLUMNS) || 80;
  }

  /** All text for people goes through here, so no view has to know which of it is foreign. */
  line(...spans: Span[]): void {
    const shown = spans.map((span) => (typeof span === 'string' ? plain(span) : span[1](plain(span[0]))));
    this.write(`${shown.join('')}\n`);
  }

  /** Only for formats that escape control characters themselves. */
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

  /** "label text", wrapped in a terminal and on one line in a pipe, where it may be searched. */
  labelled(label: string, text: string, style: Style = String): void {
    this.line(
      [label.replaceAll('\n', ' '), style],
      ` ${wrap(text, this.live ? this.columns : Infinity, ' '.repeat(label.length + 1))}`,
    );
  }

  /** Text that is part of a layout, so it keeps to the width in a pipe too. */
  wrapped(text: string, indent = '', style: Style = String): void {
    this.line(indent, [wrap(text, this.columns, indent), style]);
  }

  /** In a terminal, those with the same cause and fix are one group. */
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
