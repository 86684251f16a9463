// Compares the CPUs and memory that containers really have with what the admission model says they should have.

import { union } from 'es-toolkit';
import { command } from '../../base/command.js';
import type { Problem } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import { ONE } from '../../kube/quantity.js';
import type { Requests } from '../../numa/demand.js';
import { isMemory, needsGuaranteed, pinnableOf } from '../../numa/pinning.js';
import type { PodRecord } from '../../stack/snapshot/pod-index.js';
import { numbersIn } from '../probe/checks.js';
import { type MeasuredContainer, verdict, type Verdict } from './verdict.js';
import type { ZoneChecks } from './zone-checks.js';

/** Each pod's running containers, or why it could not be measured. */
export type Measurements = ReadonlyMap<PodRecord, readonly MeasuredContainer[] | Problem>;

/**
 * Describes what is wrong with a container's CPUs or memory, or returns undefined if nothing is.
 * `due` is what should be pinned for the container, in at most `mostZones` zones.
 */
function misplacement(measured: MeasuredContainer, due: Requests, mostZones: number): string | undefined {
  const [cpus, own] = [numbersIn(measured.cpus).length, due.get('cpu')];
  if (own !== undefined && BigInt(cpus) * ONE !== own)
    return `runs on ${cpus} CPUs, not on ${own / ONE} of its own`;
  const cpuZones = own === undefined ? [] : measured.cpuZones;
  const memoryZones = [...due.keys()].some(isMemory) ? measured.memoryZones : [];
  if (union(cpuZones, memoryZones).length <= mostZones) return undefined;
  const has = (what: string, zones: readonly string[]) =>
    zones.length > 0 ? `${what} in ${nameSome(zones)}` : [];
  return `has ${[has('CPUs', cpuZones), has('memory', memoryZones)].flat().join(', and ')}`;
}

/**
 * Judges a pod by what was measured. `expected` is the verdict from the pod's spec and its node.
 * Cgroups do not show devices, so a pod that wants only devices keeps that verdict.
 */
export function checkMeasured(
  { shape, name: pod, namespace, node = '' }: PodRecord,
  containers: readonly MeasuredContainer[],
  expected: Verdict,
  zones: ZoneChecks,
): Verdict[] {
  const { demand } = shape;
  if (!needsGuaranteed(demand)) return [expected];
  const admission = zones.admissionOn(node, shape);
  const isNodesFault = expected.finding?.reason === 'NodeNotAligning';
  const hint = isNodesFault
    ? `Give ${node} a policy that aligns, with "${command`tasd maintain ${node}`}". Then restart the pod.`
    : `It may have lived through a change of policy. Restart it: "${command`kubectl delete pod ${pod} -n ${namespace}`}".`;

  const misplaced = containers.flatMap((measured) => {
    const { name } = measured;
    const due = pinnableOf(
      demand,
      demand.containers.find((each) => each.name === name)?.requests ?? new Map(),
    );
    // A container that is too large for one zone may span as many zones as the admission model gives it.
    const width = admission?.narrow
      ? admission.placed.find(({ container }) => container === name)?.zones.length
      : 1;
    const cause = misplacement(measured, due, width ?? 1);
    return cause ? verdict('unaligned', 'Misplaced', `container ${name} of ${pod} ${cause}`, hint, name) : [];
  });
  const remark = expected.state === 'unaligned' ? [{ finding: expected.finding }] : [];
  return [...(misplaced.length > 0 ? misplaced : [{ state: 'aligned' } as const]), ...remark];
}
