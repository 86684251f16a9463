import yaml from 'js-yaml';
import { booleanOf, numberOf } from '../yaml-scalars.js';
import { MAX_DEPTH } from './expansion.js';

// js-yaml exports its types, but its type declarations leave them out.
const { types } = yaml as unknown as { types: Record<'null' | 'merge', yaml.Type> };

/** A standard YAML scalar type. It matches each text for which `read` returns a value. */
function scalar(name: string, read: (text: string) => unknown): yaml.Type {
  return new yaml.Type(`tag:yaml.org,2002:${name}`, {
    kind: 'scalar',
    resolve: (text: string | null) => read(text ?? '') !== undefined,
    construct: (text: string | null) => read(text ?? ''),
  });
}

const BASE64 = /^[A-Za-z\d+/\s]*[=\s]*$/;

/** A schema that leaves numbers, booleans and timestamps as the text that was typed. */
export const SPELLED = yaml.FAILSAFE_SCHEMA.extend({
  implicit: [types.null, types.merge],
  explicit: [
    ...['bool', 'int', 'float', 'timestamp'].map((name) => scalar(name, String)),
    scalar('null', (text) => (/^(~|null|Null|NULL|)$/.test(text) ? null : undefined)),
    scalar('binary', (text) => (BASE64.test(text) ? Buffer.from(text, 'base64').toString() : undefined)),
  ],
});

/**
 * The scalar types of kubectl and the kubelet. They are also given as explicit types below, because js-yaml prefers
 * an explicit type to an implicit type of the same name.
 */
const TYPES = [scalar('bool', booleanOf), scalar('int', numberOf), scalar('float', numberOf)];
export const KUBERNETES = SPELLED.extend({ implicit: TYPES, explicit: TYPES });

/**
 * `json` allows repeated keys, and -1 turns off the parser's limit on merged keys. The listener in documents.ts
 * checks both while the parser reads.
 */
export const PARSER_OPTIONS = { json: true, maxDepth: MAX_DEPTH, maxTotalMergeKeys: -1 };
