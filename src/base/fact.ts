/**
 * Something that tasd tried to read from the cluster. An unknown fact has the error that prevented the read as its
 * `cause`. It has no `cause` if there was no cluster to ask.
 */
export type Fact<T> =
  { readonly known: true; readonly value: T } | { readonly known: false; readonly cause?: Error };

export const UNKNOWN: Fact<never> = { known: false };

export function known<T>(value: T): Fact<T> {
  return { known: true, value };
}

export function valueOr<T>(fact: Fact<T>, fallback: T): T {
  return fact.known ? fact.value : fallback;
}

/** Returns the value of a known fact. For an unknown fact, it throws the error that prevented the read. */
export function valueOf<T>(fact: Fact<T>): T {
  if (fact.known) return fact.value;
  throw fact.cause ?? new Error('A fact was needed that was never read.');
}
