export interface Flag {
  readonly name: string;
  readonly short?: string;
  readonly alias?: string;
  /**
   * The placeholder for the flag's value. A flag without a placeholder is a boolean, which also takes =true and =false.
   */
  readonly value?: string;
  readonly help: string;
  /** The settings of tasd.yaml that it sets. */
  readonly sets?: readonly string[];
  readonly repeats?: boolean;
  /** An empty value is allowed and means "none", as in k8stopologyawareschedwg/deployer. Other flags refuse it. */
  readonly mayBeEmpty?: boolean;
  /** The flag makes sense only for a single cluster, so a run on a fleet refuses it. */
  readonly single?: boolean;
  /** Shown as --no-NAME. */
  readonly negated?: boolean;
  /** The values that shell completion offers. */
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

/** The flag as the help shows it: "-W, --wait" or "--extra <FILE>". */
export function spelling({ name, short, value, negated }: Flag): string {
  return `${short ? `-${short}, ` : ''}--${negated ? 'no-' : ''}${name}${value ? ` <${value}>` : ''}`;
}
