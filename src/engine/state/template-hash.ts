import { createHash } from 'node:crypto';
import { canonical } from '../../base/data.js';
import { CONFIG_MAP, is, isWorkload } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Pod, Workload } from '../../kube/types.js';
import { rollsByItself } from '../wait/readiness.js';

export const TEMPLATE_HASH = 'tasd/revision';

export function shortHash(value: unknown): string {
  return createHash('sha256').update(canonical(value)).digest('hex').slice(0, 16);
}

export function annotatePods(workload: Workload, annotations: Record<string, string>): Workload {
  const { template } = workload.spec;
  const metadata = {
    ...template.metadata,
    annotations: { ...template.metadata?.annotations, ...annotations },
  };
  return { ...workload, spec: { ...workload.spec, template: { ...template, metadata } } };
}

/**
 * Returns a function that annotates a workload's pod template with a hash of the template and of the ConfigMaps that
 * it names. A change to such a ConfigMap then restarts the pods.
 */
export function templateHasher(objects: readonly KubeObject[]): (object: KubeObject) => KubeObject {
  const configMaps = new Map(
    objects
      .filter((object) => is(object, CONFIG_MAP))
      .map(({ metadata, data, binaryData }, order) => [
        `${metadata.namespace ?? ''}/${metadata.name}`,
        { order, content: [data, binaryData] },
      ]),
  );
  return (object) => {
    if (!isWorkload(object) || !(object.spec as Partial<Workload['spec']> | undefined)?.template?.spec)
      return object;
    const { template } = object.spec;
    const read = [...new Set(canonical(template.spec).match(/(?<="name":")[^"]*/g))]
      .flatMap((name) => configMaps.get(`${object.metadata.namespace ?? ''}/${name}`) ?? [])
      .sort((a, b) => a.order - b.order);
    return annotatePods(object, {
      [TEMPLATE_HASH]: shortHash([template, read.map(({ content }) => content)]),
    });
  };
}

export function templateHashOf(subject: Workload | Pod): string | undefined {
  return (isWorkload(subject) ? subject.spec.template.metadata : subject.metadata)?.annotations?.[
    TEMPLATE_HASH
  ];
}

/**
 * Whether the pod has the workload's current template hash. Unless `strict`, as with OnDelete, every pod counts as
 * current.
 */
export function isCurrent(pod: Pod, workload: Workload, strict = rollsByItself(workload)): boolean {
  return !strict || templateHashOf(pod) === templateHashOf(workload);
}
