import { memoize } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { Api } from '../../kube/client/api.js';
import { POD } from '../../kube/kinds.js';
import type { Container, Pod, PodSpec } from '../../kube/types.js';
import type { NodeFacts } from '../../numa/admission/machine.js';
import { combine, demandOf, type Demand } from '../../numa/demand.js';
import { nodeRequests } from '../../numa/eligibility.js';
import type { Snapshot } from './snapshot.js';

// A fleet has 100,000 pods and few shapes of them. So each pod is a small record, and its resources are kept once.

/** What of a pod's spec decides its alignment. Pods of one template share it. */
export interface PodShape {
  readonly spec: PodSpec;
  readonly demand: Demand;
}

export interface PodRecord {
  readonly namespace: string;
  readonly name: string;
  readonly node?: string;
  readonly phase: string;
  readonly shape: PodShape;
}

/** What is known of the pods on one node. */
export type Occupancy = Pick<NodeFacts, 'residents' | 'requested'>;

/** An allow-list, so that a snapshot holds no command and no environment. */
function shapeSpecOf(spec: PodSpec): PodSpec {
  const slim = ({ name, resources, restartPolicy }: Container) => ({ name, resources, restartPolicy });
  const { resources, overhead, schedulerName } = spec;
  return {
    containers: spec.containers.map(slim),
    initContainers: spec.initContainers?.map(slim),
    resources,
    overhead,
    schedulerName,
  };
}

export function shapeOf(spec: PodSpec): PodShape {
  return { spec, demand: demandOf(spec) };
}

export class PodIndex {
  private readonly shapes = new Map<string, PodShape>();
  /** By name, since a list that expires begins again, and a folder may hold a pod twice. */
  private readonly byName = new Map<string, PodRecord>();

  get pods(): PodRecord[] {
    return [...this.byName.values()];
  }

  add({ metadata, spec, status }: Pod): void {
    if (!spec) return;
    const { namespace = 'default', name } = metadata;
    this.byName.set(`${namespace}/${name}`, {
      namespace,
      name,
      node: spec.nodeName,
      phase: status?.phase ?? 'Pending',
      shape: this.shape(spec),
    });
  }

  private shape(whole: PodSpec): PodShape {
    const spec = shapeSpecOf(whole);
    const key = JSON.stringify(spec);
    const shape = this.shapes.get(key) ?? shapeOf(spec);
    this.shapes.set(key, shape);
    return shape;
  }
}

export function hasEnded({ phase }: Pick<PodRecord, 'phase'>): boolean {
  return phase === 'Succeeded' || phase === 'Failed';
}

/** The pods that take room on a node. */
export const RESIDENT_PODS = 'spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed';

export async function readPodIndex(api: Api, fields?: string): Promise<PodRecord[]> {
  const index = new PodIndex();
  const matching = (pod: Pod) => {
    index.add(pod);
    return false;
  };
  await api.list<Pod>(POD, { fields, matching });
  return index.pods;
}

/** A function that tells what the pods on a node request, and which they are. */
export function occupancyOf({ workloadPods, requested }: Snapshot): (node: string) => Occupancy {
  if (!workloadPods) return (node) => ({ requested: requested?.get(node) });
  const byNode = groupBy(
    workloadPods.filter((pod) => !hasEnded(pod)),
    ({ node = '' }) => node,
  );
  const requestsOf = memoize(nodeRequests);
  return memoize((node) => {
    const residents = (byNode.get(node) ?? []).map(({ shape }) => shape.demand);
    return { residents, requested: combine(residents.map((demand) => requestsOf(demand))) };
  });
}
