import { combinations, memoize, range } from 'es-toolkit';

/** Some of a node's zones, by their places in its list. Equal sets have equal `bits`. */
export interface ZoneSet {
  readonly bits: bigint;
  readonly places: readonly number[];
}

/** Up to this many zones, every set of them is tried. It is the most that a kubelet accepts by default. */
export const EXACT_ZONES = 8;

export function zoneSet(places: readonly number[]): ZoneSet {
  return {
    bits: places.reduce((bits, place) => bits | (1n << BigInt(place)), 0n),
    places: places.toSorted((a, b) => a - b),
  };
}

export function includesAll(set: ZoneSet, other: ZoneSet): boolean {
  return (set.bits & other.bits) === other.bits;
}

/** The kubelet's order: the narrowest first, and of those the one with the lowest numbers. */
export function byNarrowness(a: ZoneSet, b: ZoneSet): number {
  return a.places.length - b.places.length || Number(a.bits - b.bits);
}

/** The sets that are tried, in the kubelet's order. Of very many zones, those are only runs of neighbours. */
export const setsOf = memoize((zones: number): ZoneSet[] => {
  const places = range(zones);
  const widths = places.map((place) => place + 1);
  const sets =
    zones <= EXACT_ZONES
      ? widths.flatMap((width) => combinations(places, width))
      : widths.flatMap((width) =>
          range(0, zones - width + 1, Math.ceil(width / 2)).map((start) => range(start, start + width)),
        );
  return sets.map(zoneSet).sort(byNarrowness);
});
