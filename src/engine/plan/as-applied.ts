import { omit } from 'es-toolkit';
import { CLUSTER_ROLE, is } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import { asStored } from './secrets.js';

/** An object as tasd applies it. The rules of an aggregated ClusterRole are the control plane's to write. */
export function asApplied(object: KubeObject): KubeObject {
  return is(object, CLUSTER_ROLE) && object.aggregationRule
    ? (omit(object, ['rules']) as KubeObject)
    : asStored(object);
}
