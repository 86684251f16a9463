import { isPlainObject, uniqBy } from 'es-toolkit';
import * as z from 'zod/mini';
import { isList, valueAt } from '../base/data.js';
import { UsageError, usageError } from '../base/errors.js';
import { suggest } from '../base/text.js';
import { type Prepared, PREPARED } from './request.js';
import { FLEET_SHAPE, SHAPES } from './shapes.js';

export type FunctionName = keyof typeof SHAPES;

/** Longer text is not quoted, since it may be a kubeconfig with its credentials. */
const LONGEST_QUOTE = 60;

function describe(value: unknown): string {
  if (typeof value === 'string') return value.length > LONGEST_QUOTE ? 'this text' : JSON.stringify(value);
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value);
  if (isList(value)) return value.length > 0 ? 'this list' : 'an empty list';
  if (value instanceof Promise) return 'a promise';
  return isPlainObject(value) && Object.keys(value).length === 0 ? 'an empty object' : 'this object';
}

function check(name: FunctionName, shape: z.core.$ZodShape, options: unknown): void {
  // A copy of any other object would lose its inherited options.
  if (!isPlainObject(options))
    throw usageError(`The options of ${name} cannot be ${describe(options)}.`, 'Give a plain object.');
  const { spell = (option: string) => `The option "${option}"` } = (options as Prepared)[PREPARED] ?? {};
  const problemsOf = (issue: z.core.$ZodIssue) => {
    if (issue.code === 'unrecognized_keys')
      return issue.keys.map((key) => ({
        message: `${name} has no option "${key}".`,
        hint: `${suggest(key, Object.keys(shape))} A setting of tasd.yaml goes into "config".`,
      }));
    const option = String(issue.path[0]);
    const verb = issue.path.length > 1 ? 'contain' : 'be';
    const fault =
      options[option] === undefined
        ? 'is missing'
        : `cannot ${verb} ${describe(valueAt(options, issue.path))}`;
    return [{ message: `${spell(option)} ${fault}.`, hint: issue.message }];
  };
  const issues = z.safeParse(z.strictObject(shape), options).error?.issues ?? [];
  const problems = uniqBy(issues.flatMap(problemsOf), ({ message }) => message);
  if (problems.length > 0)
    throw new UsageError(...problems.map((each) => ({ reason: 'InvalidInput', ...each })));
}

/** Refuses an option that is unknown, empty or of a wrong type. A run that ignored it could do more than was asked. */
export function checkOptions(name: FunctionName, options: unknown): void {
  check(name, SHAPES[name], options);
}

/** Checks the options of a run on a fleet, before any of its clusters is contacted. */
export function checkFleetOptions(name: FunctionName, options: unknown): void {
  check(name, { ...SHAPES[name], ...FLEET_SHAPE }, options);
}
