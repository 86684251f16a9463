import { distance } from 'fastest-levenshtein';

/** "1 node", "2 nodes". */
export function count(n: number, noun: string): string {
  return `${n} ${noun}${n === 1 ? '' : 's'}`;
}

/** Orders worker-2 before worker-10. `Intl.Collator` would depend on the machine's locale, and is slow to start. */
export function byName(a: string, b: string): number {
  const pad = (name: string) => name.replace(/\d+/g, (digits) => digits.padStart(12, '0'));
  const [left, right] = [pad(a), pad(b)];
  return left < right ? -1 : left > right ? 1 : 0;
}

/** "a, b, c and 97 more". */
export function nameSome(names: readonly string[], most = 10): string {
  const shown = names.toSorted(byName).slice(0, most).join(', ');
  return names.length > most ? `${shown} and ${names.length - most} more` : shown;
}

/** "2 nodes (a, b)". */
export function nameNodes(nodes: readonly string[], most?: number): string {
  return `${count(nodes.length, 'node')} (${nameSome(nodes, most)})`;
}

/** The candidate that a mistyped word most likely means, and how many edits away it is. */
export function nearest(
  word: string,
  candidates: readonly string[],
): { word: string; edits: number } | undefined {
  return candidates
    .map((candidate) => ({ word: candidate, edits: distance(word.toLowerCase(), candidate.toLowerCase()) }))
    .sort((a, b) => a.edits - b.edits)[0];
}

/** A hint for an unknown word. It lists the valid words, and names the nearest if the word looks like a typo. */
export function suggest(word: string, candidates: readonly string[]): string {
  const best = nearest(word, candidates);
  const valid = `Valid: ${candidates.join(', ')}.`;
  return best && best.edits <= Math.max(2, word.length / 2) ? `Did you mean "${best.word}"? ${valid}` : valid;
}

/** Makes a text, such as a message from the server, end with a full stop. */
export function sentence(text: string): string {
  return `${text.trim().replace(/\.$/, '')}.`;
}

/** Splits a text at white space. It lets a long list of names be written as one string. */
export function wordsIn(text: string): string[] {
  return text.trim().split(/\s+/);
}
