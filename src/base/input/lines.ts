import yaml from 'js-yaml';
import { isList } from '../data.js';
import { PARSER_OPTIONS, SPELLED } from './yaml-schemas.js';

export type Path = readonly PropertyKey[];

interface YamlNode {
  line: number;
  value?: unknown;
  isKey?: boolean;
  readonly children: YamlNode[];
}

/**
 * Parses a text into nodes with line numbers. js-yaml keeps no positions, so this follows the parser's events. The
 * second parse is needed only to report an error.
 */
function parseTree(text: string): YamlNode[] {
  const root: YamlNode = { line: 1, children: [] };
  const open = [root];
  const listener = (event: yaml.EventType, state: yaml.State) => {
    if (event === 'open') {
      open.push({ line: state.line + 1, children: [] });
      return;
    }
    const node = open.pop() ?? root;
    node.value = state.result;
    node.isKey = /^ *:/.test(state.input.slice(state.position, state.position + 20));
    // The parser wraps a node in a second one when it first tries it as a key.
    const [only] = node.children;
    open.at(-1)?.children.push(node.children.length === 1 && only && only.value === node.value ? only : node);
  };
  yaml.loadAll(text, null, { ...PARSER_OPTIONS, schema: SPELLED, listener });
  return root.children;
}

/** The line of the deepest part of `path` that the document has. */
export function lineOf(text: string, document: number, path: Path): number {
  let node = parseTree(text)[document];
  let line = node?.line ?? 1;
  for (const step of path) {
    const children = node?.children ?? [];
    const inList = isList(node?.value);
    const index = inList ? Number(step) : children.findIndex((child) => child.isKey && child.value === step);
    line = children[index]?.line ?? line;
    node = index < 0 ? undefined : children[inList ? index : index + 1];
  }
  return line;
}
