import { isPlainObject, mapValues, uniqBy } from 'es-toolkit';
import * as z from 'zod/mini';
import { isList, valueAt } from '../../base/data.js';
import { UsageError, usageError } from '../../base/errors.js';
import { suggest } from '../../base/text.js';

/** A schema for every key of `T`. */
type Shape<T> = { readonly [Key in keyof T]-?: z.ZodMiniType<T[Key]> };
/** Makes the compiler refuse a key that `T` lacks, and a schema that rejects a value which `T` allows. */
type ExactShape<T, S> = {
  [Key in keyof S]: Key extends keyof T ? ([T[Key]] extends [z.output<S[Key]>] ? S[Key] : never) : never;
};

/** The name of a library function, and a schema for each of its options. */
export interface OptionsSchema {
  readonly name: string;
  readonly shape: z.core.$ZodShape;
}

/** The shape compiles only if it has the same keys and types as the options type `T`. */
export function optionsSchema<T>(name: string) {
  return <S extends Shape<T>>(shape: S & ExactShape<T, S>): OptionsSchema => ({ name, shape });
}

interface OptionFault {
  /** The option whose value is wrong. `text` then completes a sentence about it. */
  readonly option?: string;
  readonly text: string;
  readonly hint: string;
}

/**
 * The error for options that a library function refuses. It keeps the options' names, so that the command line can
 * name its flags instead.
 */
export class OptionsError extends UsageError {
  constructor(
    readonly faults: readonly OptionFault[],
    nameOf = (option: string) => `The option "${option}"`,
  ) {
    const problems = faults.map(({ option, text, hint }) => ({
      reason: 'InvalidInput',
      message: option === undefined ? text : `${nameOf(option)} ${text}`,
      hint,
    }));
    super(...uniqBy(problems, ({ message }) => message));
  }
}

/** An error quotes no text longer than this, since the text may be a kubeconfig with its credentials. */
const LONGEST_QUOTE = 60;

function describeValue(value: unknown): string {
  if (typeof value === 'string') return value.length > LONGEST_QUOTE ? 'this text' : JSON.stringify(value);
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value);
  if (isList(value)) return value.length > 0 ? 'this list' : 'an empty list';
  if (value instanceof Promise) return 'a promise';
  return isPlainObject(value) && Object.keys(value).length === 0 ? 'an empty object' : 'this object';
}

/**
 * Refuses an option that is unknown, empty or of a wrong type. A run that ignored it could do more than was asked.
 * It returns a copy for the run to use. A caller that then changes its object must not turn a dry run into a real one.
 */
export function checkOptions<T extends object>({ name, shape }: OptionsSchema, options: T): T {
  // Only a plain object is accepted. Options get copied, and a copy loses inherited properties.
  if (!isPlainObject(options))
    throw usageError(`The options of ${name} cannot be ${describeValue(options)}.`, 'Give a plain object.');
  const offered = Object.keys(shape).filter((option) => option !== 'inFleet');
  const faultsOf = (issue: z.core.$ZodIssue): OptionFault[] => {
    if (issue.code === 'unrecognized_keys')
      return issue.keys.map((key) => ({
        text: `${name} has no option "${key}".`,
        hint: `${suggest(key, offered)} A setting of tasd.yaml goes into "config".`,
      }));
    const option = String(issue.path[0]);
    const verb = issue.path.length > 1 ? 'contain' : 'be';
    const text =
      valueAt(options, [option]) === undefined
        ? 'is missing.'
        : `cannot ${verb} ${describeValue(valueAt(options, issue.path))}.`;
    return [{ option, text, hint: issue.message }];
  };
  const issues = z.safeParse(z.strictObject(shape), options).error?.issues ?? [];
  if (issues.length > 0) throw new OptionsError(issues.flatMap(faultsOf));
  return mapValues(options, (value: unknown) => (isList(value) ? [...value] : value)) as T;
}
