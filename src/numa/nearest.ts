import { isBytes, ONE, parseQuantity, type Quantity } from '../kube/quantity.js';
import type { Demand } from './demand.js';
import { fitUnits, type Shortfall, type Unit, unitsOf } from './fit.js';
import type { Topology } from './zones.js';

const MEBIBYTE = parseQuantity('1Mi');

/** Rounds an available amount down to what a user would write in a manifest: whole CPUs, whole Mi or whole pages. */
export function usable(resource: string, available: Quantity): Quantity {
  const page = /^hugepages-(\d+[KMG]i)$/.exec(resource)?.[1];
  const step = page ? parseQuantity(page) : isBytes(resource) ? MEBIBYTE : ONE;
  return available < step && !page ? available : available - (available % step);
}

/**
 * The shares of its requests that a unit must give up to fit a zone, summed.
 * It is infinite if a request would drop to zero, since a pod cannot do without a resource that it asks for.
 */
function loss(lacks: readonly Shortfall[]): number {
  return lacks.reduce((total, { resource, requested, available = 0n }) => {
    const kept = Number(usable(resource, available)) / Number(requested);
    return total + (kept <= 0 ? Infinity : 1 - kept);
  }, 0);
}

/**
 * The units whose requests must shrink for the pod to fit, each shrunk as little as possible.
 * Undefined if no shrinking helps.
 */
export function nearestFit(
  demand: Demand,
  topology: Topology,
  allocatable?: Record<string, unknown>,
): Unit[] | undefined {
  const original = unitsOf(demand, topology.scope);
  for (let units = original; ;) {
    const { rejected } = fitUnits(units, demand.qos === 'Guaranteed', topology, allocatable);
    if (!rejected) return units.filter((unit) => !original.includes(unit));
    const [lacks] = [...rejected.lacks.values()]
      .filter((each) => loss(each) < Infinity)
      .sort((a, b) => loss(a) - loss(b));
    if (!lacks) return undefined;
    const shrunk = lacks.map(
      ({ resource, available = 0n }) => [resource, usable(resource, available)] as const,
    );
    units = units.map((unit) =>
      unit === rejected.unit ? { ...unit, requests: new Map([...unit.requests, ...shrunk]) } : unit,
    );
  }
}
