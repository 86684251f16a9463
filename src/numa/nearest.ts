import { isBytes, ONE, parseQuantity, type Quantity } from '../kube/quantity.js';
import type { Demand } from './demand.js';
import { fitUnits, type Shortfall, type Unit, unitsOf } from './fit.js';
import type { Topology } from './zones.js';

const MEBIBYTE = parseQuantity('1Mi');

/** The most of a resource that one would write into a manifest: whole CPUs, whole Mi, whole pages. */
export function usable(resource: string, available: Quantity): Quantity {
  const page = /^hugepages-(\d+[KMG]i)$/.exec(resource)?.[1];
  const step = page ? parseQuantity(page) : isBytes(resource) ? MEBIBYTE : ONE;
  return available < step && !page ? available : available - (available % step);
}

/** The share of the request that is lost in this zone. A pod that asks for something cannot do without it. */
function loss(lacks: readonly Shortfall[]): number {
  return lacks.reduce((total, { resource, requested, available = 0n }) => {
    const kept = Number(usable(resource, available)) / Number(requested);
    return total + (kept <= 0 ? Infinity : 1 - kept);
  }, 0);
}

/** The units whose requests must shrink, each as little as possible, for the pod to fit. Undefined if none would do. */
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
