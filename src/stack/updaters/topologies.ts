import { pick } from 'es-toolkit';
import type { Api } from '../../kube/client/api.js';
import { TOPOLOGY } from '../../kube/kinds.js';
import { type KubeObject, withMetadata } from '../../kube/objects.js';
import { type Updater, UPDATERS } from '../components/registry.js';

/** Drops an NRT's annotations and the field sets of its managers. Its age, owner and writer can still be read. */
export function slimTopology<T extends KubeObject>(topology: T): T {
  const managedFields = topology.metadata.managedFields?.map(({ manager, time }) => ({ manager, time }));
  return { ...topology, metadata: { ...topology.metadata, annotations: undefined, managedFields } };
}

/** Which updater last wrote a NodeResourceTopology, and when. */
export function writerOf({
  metadata: { managedFields = [] },
}: KubeObject): { updater: Updater; time: string } | undefined {
  const writes = managedFields.flatMap(({ manager = '', time = '' }) =>
    UPDATERS.filter(({ updater }) => updater.managers.includes(manager)).map((updater) => ({
      updater,
      time,
    })),
  );
  return writes.sort((a, b) => a.time.localeCompare(b.time)).at(-1);
}

const MARKS = UPDATERS.flatMap(({ updater }) => updater.annotations);

/** The metadata of every NodeResourceTopology, with only those annotations that tell which updater has written it. */
export function listTopologies(
  api: Api,
  matching?: (topology: KubeObject) => boolean,
): Promise<KubeObject[]> {
  const slim = (topology: KubeObject) =>
    withMetadata(slimTopology(topology), { annotations: pick(topology.metadata.annotations ?? {}, MARKS) });
  return api.list(TOPOLOGY, { metadataOnly: true, slim, matching });
}
