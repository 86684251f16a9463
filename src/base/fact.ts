/** Something about the cluster that is known, or unknown. `cause` is absent where there is no cluster to ask. */
export type Fact<T> =
  { readonly known: true; readonly value: T } | { readonly known: false; readonly cause?: Error };

export const UNKNOWN: Fact<never> = { known: false };

export function known<T>(value: T): Fact<T> {
  return { known: true, value };
}

export function valueOr<T>(fact: Fact<T>, fallback: T): T {
  return fact.known ? fact.value : fallback;
}

/** The value, or the error that kept it from being read. */
export function valueOf<T>(fact: Fact<T>): T {
  if (fact.known) return fact.value;
  throw fact.cause ?? new Error('A fact was needed that was never read.');
}
