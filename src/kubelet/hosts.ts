import type { Api } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import { TOPOLOGY } from '../kube/kinds.js';
import type { KubeObject } from '../kube/objects.js';
import type { TopologyObject } from '../numa/zones.js';

export const RESOURCE_SLICE = { apiVersion: 'resource.k8s.io/v1', kind: 'ResourceSlice' };

interface Slice extends KubeObject {
  spec: { nodeName?: string };
}

/** The nodes for which dra-driver-cpu publishes ResourceSlices. */
export async function readCpuDriverNodes(api: Api): Promise<Set<string>> {
  const resource = await api.discovery.findInAnyVersion(api, RESOURCE_SLICE);
  if (!resource) return new Set();
  const slim = (slice: Slice) => ({ ...slice, spec: { nodeName: slice.spec.nodeName } });
  // The alpha API of 1.30 has no such field, and the driver does not run there.
  const slices = await api
    .list<Slice>(resource, { fields: 'spec.driver=dra.cpu', slim, quiet: true })
    .catch(when([400], []));
  return new Set(slices.flatMap(({ spec }) => spec.nodeName ?? []));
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
