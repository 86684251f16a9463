import { refuseUnlessAllowed } from '../../engine/state/warrants.js';
import { Warrant } from '../../kube/client/warrant.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Coverage, UpdaterCoverage } from './coverage.js';

// A NodeResourceTopology belongs to its node. tasd changes an NRT only because of a change to that node's updater.

/** The warrant to delete the NRT of a node that the run leaves without an updater. */
export function toDeleteTopology(topology: KubeObject, { abandons }: UpdaterCoverage): Warrant<'delete'> {
  refuseUnlessAllowed(abandons(topology), topology);
  return new Warrant('delete', topology);
}

/**
 * The warrant to update an NRT whose node goes to another updater, or whose owner is a namespace that the updater
 * leaves.
 */
export function toReleaseTopology(
  topology: KubeObject,
  { byUpdater, leftNamespaces }: Coverage,
): Warrant<'update'> {
  const { name, ownerReferences = [] } = topology.metadata;
  const isHandedOver = byUpdater.some(({ isReplacedOn }) => isReplacedOn(name));
  refuseUnlessAllowed(
    isHandedOver || ownerReferences.some((owner) => leftNamespaces.has(owner.name)),
    topology,
  );
  return new Warrant('update', topology);
}
