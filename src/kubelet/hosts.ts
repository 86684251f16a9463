import type { Api } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import { DAEMON_SET, TOPOLOGY } from '../kube/kinds.js';
import { namesOf } from '../kube/nodes.js';
import type { KubeObject } from '../kube/objects.js';
import { serves } from '../kube/placement.js';
import { commandLineOf } from '../kube/pods.js';
import type { Container, Node, Workload } from '../kube/types.js';
import type { TopologyObject } from '../numa/zones.js';

export const RESOURCE_SLICE = { apiVersion: 'resource.k8s.io/v1', kind: 'ResourceSlice' };

interface Slice extends KubeObject {
  spec: { nodeName?: string };
}

/** The nodes for which dra-driver-cpu publishes ResourceSlices. */
export async function readCpuDriverNodes(api: Api): Promise<Set<string>> {
  const [resource] = await api.discovery.findServed(api, RESOURCE_SLICE);
  if (!resource) return new Set();
  const slim = (slice: Slice) => ({ ...slice, spec: { nodeName: slice.spec.nodeName } });
  // The alpha API of 1.30 has no field spec.driver and answers 400. The driver does not run on that version.
  const slices = await api
    .list<Slice>(resource, { fields: 'spec.driver=dra.cpu', slim, quiet: true })
    .catch(when([400], []));
  return new Set(slices.flatMap(({ spec }) => spec.nodeName ?? []));
}

function isCpuDriver(container: Container): boolean {
  const isProgram = (word: string) => word.split('/').at(-1) === 'dracpu';
  return (
    commandLineOf(container).some(isProgram) || /(^|\/)dra-driver-cpu([:@]|$)/.test(container.image ?? '')
  );
}

/**
 * The nodes that a DaemonSet of dra-driver-cpu covers. It is the fallback for a user who may not list ResourceSlices.
 */
export async function findCpuDriverNodes(api: Api, nodes: readonly Node[]): Promise<Set<string>> {
  const matching = ({ spec }: Workload) => spec.template.spec.containers.some(isCpuDriver);
  // A user of validate may lack the right to list DaemonSets. A user of maintain needs that right anyway.
  const drivers = await api.list<Workload>(DAEMON_SET, { matching }).catch(when([403], []));
  return new Set(namesOf(nodes.filter((node) => drivers.some((driver) => serves(driver, node)))));
}

/** The number of NUMA zones of each node that has a NodeResourceTopology. */
export async function readZoneCounts(api: Api): Promise<Map<string, number>> {
  const topologies = await api.list<TopologyObject>(TOPOLOGY, {
    slim: ({ apiVersion, kind, metadata, zones = [] }) => ({
      apiVersion,
      kind,
      metadata: { name: metadata.name },
      zones: zones.filter(({ type }) => type === 'Node').map(({ name, type }) => ({ name, type })),
    }),
    matching: ({ zones }) => Boolean(zones?.length),
  });
  return new Map(topologies.map(({ metadata, zones = [] }) => [metadata.name, zones.length]));
}
