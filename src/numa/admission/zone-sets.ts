import { combinations, memoize, range } from 'es-toolkit';

/** Some of a node's zones, by their positions in the node's list of zones. Equal sets have equal `bits`. */
export interface ZoneSet {
  readonly bits: bigint;
  readonly positions: readonly number[];
}

/** Up to this many zones, every set of them is tried. It is the most that a kubelet accepts by default. */
export const EXACT_ZONES = 8;

export function zoneSet(positions: readonly number[]): ZoneSet {
  return {
    bits: positions.reduce((bits, position) => bits | (1n << BigInt(position)), 0n),
    positions: positions.toSorted((a, b) => a - b),
  };
}

export function includesAll(set: ZoneSet, other: ZoneSet): boolean {
  return (set.bits & other.bits) === other.bits;
}

/** Sorts sets as the kubelet does: the narrowest first, and among equally narrow sets the lowest zone numbers first. */
export function byNarrowness(a: ZoneSet, b: ZoneSet): number {
  return a.positions.length - b.positions.length || Number(a.bits - b.bits);
}

/**
 * The sets of zones to try, in the kubelet's order.
 * Above `EXACT_ZONES`, only some runs of neighbouring zones are tried.
 */
export const setsOf = memoize((zones: number): ZoneSet[] => {
  const positions = range(zones);
  const widths = positions.map((position) => position + 1);
  const sets =
    zones <= EXACT_ZONES
      ? widths.flatMap((width) => combinations(positions, width))
      : widths.flatMap((width) =>
          range(0, zones - width + 1, Math.ceil(width / 2)).map((start) => range(start, start + width)),
        );
  return sets.map(zoneSet).sort(byNarrowness);
});
