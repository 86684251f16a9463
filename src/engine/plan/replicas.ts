import { omit } from 'es-toolkit';
import { scales } from '../../kube/autoscalers.js';
import { AUTOSCALER, DAEMON_SET, is, isWorkload } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Run } from '../../kube/recorder.js';
import type { Workload } from '../../kube/types.js';
import { appliedPart } from '../state/managed-fields.js';
import { ownerOf } from '../state/ownership.js';
import type { Waitable } from '../waitable.js';

/**
 * Leaves `replicas` to an autoscaler. While tasd still owns the field it repeats the live value,
 * since dropping a field that nobody else owns would reset it to 1.
 */
export async function yieldReplicas(
  { api }: Run,
  { component, autoscaled }: Waitable,
  manifest: KubeObject,
  live: KubeObject,
): Promise<{ manifest: KubeObject; reclaimsReplicas?: boolean }> {
  if (!manifest.spec || !isWorkload(manifest) || !isWorkload(live) || is(live, DAEMON_SET))
    return { manifest };
  const held = (appliedPart(live) as Partial<Workload>).spec?.replicas;
  if (manifest.spec.replicas === held) return { manifest };
  if (manifest.spec.replicas !== undefined && !autoscaled) {
    const autoscalers = await api.list(AUTOSCALER, { namespace: live.metadata.namespace });
    const owners = autoscalers.filter((autoscaler) => scales(autoscaler, live)).map(ownerOf);
    // An autoscaler of this component that is no longer wanted is pruned by this run, so tasd takes `replicas` back.
    if (owners.every((owner) => owner === component))
      return { manifest, reclaimsReplicas: owners.length > 0 };
  }
  const spec = { ...omit(manifest.spec, ['replicas']), ...(held === undefined ? {} : { replicas: held }) };
  return { manifest: { ...manifest, spec } };
}
