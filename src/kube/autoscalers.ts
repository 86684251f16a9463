import { AUTOSCALER, is } from './kinds.js';
import type { KubeObject } from './objects.js';
import type { Autoscaler } from './types.js';

export function scales(autoscaler: KubeObject, workload: KubeObject): boolean {
  const target = is(autoscaler, AUTOSCALER) ? (autoscaler as Autoscaler).spec?.scaleTargetRef : undefined;
  const near = autoscaler.metadata.namespace === workload.metadata.namespace;
  return near && target?.kind === workload.kind && target.name === workload.metadata.name;
}
