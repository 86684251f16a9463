export interface Flag {
  readonly name: string;
  readonly short?: string;
  readonly alias?: string;
  /** The placeholder of its value. A flag without one is a boolean, which also takes =true and =false. */
  readonly value?: string;
  readonly help: string;
  /** The settings of tasd.yaml that it sets. */
  readonly sets?: readonly string[];
  readonly repeats?: boolean;
  /** It takes an empty value for none, as it does in the predecessor. Any other flag refuses an empty value. */
  readonly mayBeEmpty?: boolean;
  /** It makes sense for a single cluster only, so a fleet refuses it. */
  readonly single?: boolean;
  /** Shown as --no-NAME. */
  readonly negated?: boolean;
  /** Offered by completion. */
  readonly choices?: readonly string[];
}

export function flag(spelling: string, sets: string, help: string, more: Partial<Flag> = {}): Flag {
  const [, short, negation, name = '', value] =
    /^(?:-(\w), )?--(no-)?([-\w]+)(?: (.+))?$/.exec(spelling) ?? [];
  const choices =
    value && /^[a-z][-a-z|]+$/i.test(value) && value.includes('|') ? value.split('|') : undefined;
  const settings = sets ? sets.split(' ') : undefined;
  return { name, short, value, help, sets: settings, negated: !!negation, choices, ...more };
}

/** As in help: "-W, --wait" or "--extra <FILE>". */
export function spelling({ name, short, value, negated }: Flag): string {
  return `${short ? `-${short}, ` : ''}--${negated ? 'no-' : ''}${name}${value ? ` <${value}>` : ''}`;
}
