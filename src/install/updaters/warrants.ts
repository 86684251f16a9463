import { requireGrounds } from '../../engine/state/warrants.js';
import { Warrant } from '../../kube/client/warrant.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Coverage, UpdaterCoverage } from './coverage.js';

// A NodeResourceTopology belongs to its node. tasd changes one only on account of the updater that serves that node.

/** For the object of a node that the run leaves without an updater. */
export function toDeleteTopology(topology: KubeObject, { abandons }: UpdaterCoverage): Warrant<'delete'> {
  requireGrounds(abandons(topology), topology);
  return new Warrant('delete', topology);
}

/** For the object of a node that the run gives to another updater, or whose owner is a namespace that the updater leaves. */
export function toReleaseTopology(
  topology: KubeObject,
  { byUpdater, leftNamespaces }: Coverage,
): Warrant<'update'> {
  const { name, ownerReferences = [] } = topology.metadata;
  const isHandedOver = byUpdater.some(({ isReplacedOn }) => isReplacedOn(name));
  requireGrounds(isHandedOver || ownerReferences.some((owner) => leftNamespaces.has(owner.name)), topology);
  return new Warrant('update', topology);
}
