import type yaml from 'js-yaml';
import { type Fields, isFields } from '../data.js';

/** Something that is valid to a lenient parser, and probably not what its author meant. */
export interface Slip {
  readonly type: 'repeated key' | 'key without value' | 'not a number' | 'key before merge';
  /** The key, or the value that is not a number. */
  readonly text: string;
  /** Such as "4:7". */
  readonly position: string;
  /** The keys of the maps around it, outermost first. */
  readonly within: readonly string[];
  /** Gives a key that stands before a merge the merged value, as Kubernetes does. YAML's own rule keeps the key's. */
  readonly override?: (map: Fields) => void;
}

/** A node that the parser is reading. */
interface Frame {
  readonly line: number;
  readonly column: number;
  /** The key whose value is being read. */
  key?: string;
  keys?: Set<string>;
  /** These count only if the node turns out to be a map. */
  slips?: Slip[];
}

const COLON = /\s*:/y;

/** Follows the parser's events, since its result no longer shows these slips. */
export function slipListener(
  report: (slip: Slip, map: unknown) => void,
): (event: yaml.EventType, state: yaml.State) => void {
  const open: Frame[] = [];
  const slip = (type: Slip['type'], text: string, { line, column }: Frame): Slip => ({
    type,
    text,
    position: `${line + 1}:${column + 1}`,
    within: open.flatMap(({ key }) => key ?? []),
  });
  return (event, { input, position, line, lineStart, kind, result }) => {
    if (event === 'open') {
      open.push({ line, column: position - lineStart });
      return;
    }
    const [node, parent] = [open.pop(), open.at(-1)];
    if (!node) return;
    if (kind === 'mapping') for (const each of node.slips ?? []) report(each, result);
    if (Number.isNaN(result)) report(slip('not a number', input.slice(position - 4, position), node), result);
    if (!parent) return;
    if (parent.key !== undefined) {
      const merged = parent.key === '<<' ? [result as unknown].flat().filter(isFields).toReversed() : [];
      parent.key = undefined;
      for (const [key, value] of merged.flatMap((map) => Object.entries(map))) {
        const override = (map: Fields) => void (map[key] = value);
        if (parent.keys?.has(key))
          (parent.slips ??= []).push({ ...slip('key before merge', key, node), override });
      }
      return;
    }
    // An empty value has no kind, which the library's types leave out.
    const isEmpty = (kind as string | null) === null;
    const isScalar = kind === 'scalar';
    if (!isScalar && !isEmpty) return;
    const key = String(result);
    COLON.lastIndex = position;
    if (COLON.test(input)) {
      if (parent.keys?.has(key) && key !== '<<') (parent.slips ??= []).push(slip('repeated key', key, node));
      (parent.keys ??= new Set()).add(key);
      parent.key = key;
    } else if (isScalar && /^\s*[,}]/.test(input.slice(position, position + 200))) {
      (parent.slips ??= []).push(slip('key without value', key, node));
    }
  };
}
