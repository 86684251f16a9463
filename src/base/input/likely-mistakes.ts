import type yaml from 'js-yaml';
import { type Fields, isFields } from '../data.js';

/** Something that is valid to a lenient parser, and probably not what its author meant. */
export interface LikelyMistake {
  readonly type: 'repeated key' | 'key without value' | 'not a number' | 'key before merge';
  /** The key, or the value that is not a number. */
  readonly text: string;
  /** Such as "4:7". */
  readonly position: string;
  /** The keys of the enclosing maps, outermost first. */
  readonly within: readonly string[];
  /**
   * For a key that stands before a `<<` merge with the same key: sets the merged value in the map, as Kubernetes
   * does. By YAML's own rule the key would keep its value.
   */
  readonly override?: (map: Fields) => void;
}

/** A node that the parser is reading. */
interface Frame {
  readonly line: number;
  readonly column: number;
  /** The key whose value is being read. */
  key?: string;
  keys?: Set<string>;
  /** The mistakes among the node's children. They are reported only if the node turns out to be a map. */
  mistakes?: LikelyMistake[];
}

const COLON = /\s*:/y;

/** A js-yaml listener that reports likely mistakes. They can be seen only in the parser's events, not in its result. */
export function mistakeListener(
  report: (mistake: LikelyMistake, map: unknown) => void,
): (event: yaml.EventType, state: yaml.State) => void {
  const open: Frame[] = [];
  const mistake = (type: LikelyMistake['type'], text: string, { line, column }: Frame): LikelyMistake => ({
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
    if (kind === 'mapping') for (const each of node.mistakes ?? []) report(each, result);
    if (Number.isNaN(result))
      report(mistake('not a number', input.slice(position - 4, position), node), result);
    if (!parent) return;
    if (parent.key !== undefined) {
      const merged = parent.key === '<<' ? [result as unknown].flat().filter(isFields).toReversed() : [];
      parent.key = undefined;
      for (const [key, value] of merged.flatMap((map) => Object.entries(map))) {
        const override = (map: Fields) => void (map[key] = value);
        if (parent.keys?.has(key))
          (parent.mistakes ??= []).push({ ...mistake('key before merge', key, node), override });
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
      if (parent.keys?.has(key) && key !== '<<')
        (parent.mistakes ??= []).push(mistake('repeated key', key, node));
      (parent.keys ??= new Set()).add(key);
      parent.key = key;
    } else if (isScalar && /^\s*[,}]/.test(input.slice(position, position + 200))) {
      (parent.mistakes ??= []).push(mistake('key without value', key, node));
    }
  };
}
