import yaml from 'js-yaml';
import { numberOf } from './yaml-scalars.js';

/**
 * Strings that kustomize would not read as text, beyond the usual: a date with a month or a day of one digit, and an
 * octal number with a sign inside.
 */
const KUSTOMIZE_TYPES = /^\d{4}-\d\d?-\d\d?([Tt ]|$)|^0_*o_*[-+]/;

// js-yaml quotes each string that a type of the schema resolves. This type makes it quote the strings that the
// Kubernetes tools would read as a number or a date. It also writes a bigint as a number.
const notText = new yaml.Type('!not-text', {
  kind: 'scalar',
  resolve: (text: string) => numberOf(text) !== undefined || KUSTOMIZE_TYPES.test(text),
  predicate: (value) => typeof value === 'bigint',
  represent: String,
});
const schema = yaml.DEFAULT_SCHEMA.extend({ implicit: [notText] });

/** YAML in which every string reads back as that string, in tasd, kubectl, kustomize and Helm. */
export function toYaml(value: unknown, options: { sortKeys?: boolean; flowLevel?: number } = {}): string {
  return yaml.dump(value, { schema, noRefs: true, lineWidth: -1, ...options });
}
