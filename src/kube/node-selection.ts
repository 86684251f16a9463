import { command } from '../base/command.js';
import { failure, usageError } from '../base/errors.js';
import { nearest } from '../base/text.js';
import { namesOf } from './nodes.js';
import { parseSelector } from './placement.js';
import type { Node } from './types.js';

export interface NodeSelection {
  /** Node names. */
  readonly nodes?: readonly string[];
  /** A label selector, as kubectl's -l takes it. */
  readonly selector?: string;
  /** Only nodes of these pools. */
  readonly pools?: readonly string[];
}

/**
 * Checks the selection at once, and returns a function that applies it to a list of nodes.
 * If there are both names and a selector, a node must match both.
 * The function does not filter by pool: the caller must leave out the nodes of other pools.
 */
export function nodeChooser(
  { nodes: names = [], selector, pools }: NodeSelection,
  { poolMayBeEmpty = false } = {},
) {
  const matches = selector === undefined ? undefined : parseSelector(selector);
  if (selector !== undefined && !matches)
    throw usageError(
      `"${selector}" is not a label selector.`,
      'Write it like pool=numa, "zone in (a,b)" or !gpu.',
    );
  return (nodes: readonly Node[], otherwise: (node: Node) => boolean = () => true): Node[] => {
    const present = namesOf(nodes);
    const inPools = pools ? ` in the pool ${pools.join(' or ')}` : '';
    const unknown = names.find((name) => !present.includes(name));
    if (unknown !== undefined) {
      const guess = nearest(unknown, present)?.word;
      throw failure(
        'NoSuchNode',
        `There is no node "${unknown}"${inPools}.`,
        guess ? `Did you mean "${guess}"?` : 'Check the context.',
      );
    }
    const chosen =
      names.length > 0
        ? nodes.filter((node) => names.includes(node.metadata.name) && (matches?.(node) ?? true))
        : nodes.filter(matches ?? otherwise);
    const isPoolEmpty = pools !== undefined && nodes.length === 0;
    if (chosen.length > 0 || (isPoolEmpty && poolMayBeEmpty)) return chosen;
    throw failure(
      'NoNodes',
      selector === undefined
        ? `The cluster has no worker node${inPools}.`
        : `No node${inPools} matches ${selector}.`,
      isPoolEmpty
        ? 'This command needs a node. Run it again once the pool has one.'
        : `Check the context and the labels: ${command`kubectl get nodes --show-labels`}`,
    );
  };
}
