import * as z from 'zod/mini';
import * as value from './values.js';
import { optional, setting } from './values.js';

/** A path or a manifest. An empty path is refused, since it would mean every manifest in the current folder. */
const extra = z
  .unknown()
  .check(z.refine((item) => typeof item !== 'string' || !value.isBlank(item), 'Give a path or a manifest.'));

export const extraSetting = (description: string) => setting(description, z.array(extra), []);

/** The settings that every component's section of tasd.yaml has. */
export const customisationShape = {
  labels: setting('Labels for all of its objects and pods.', value.labels, {}),
  annotations: setting('Annotations for all of its objects and pods.', value.annotations, {}),
  extra: extraSetting('More objects for this component: paths of files or folders, or manifests.'),
  patches: setting(
    'Changes to its objects, each a `target` with `merge` or `json`.',
    z.array(value.patch),
    [],
  ),
};

/** The settings of a component that runs pods. The arguments are its default namespace and priority class. */
export function workloadShape(namespace: string, priorityClass: string) {
  return {
    namespace: setting('Its namespace.', value.namespaceName, namespace),
    image: optional('Its image, in place of the built-in one.', value.image),
    resources: optional(
      "Its container's `requests` and `limits`, in place of the built-in ones.",
      value.resources,
    ),
    nodeSelector: setting('Labels that its nodes must have.', value.labels, {}),
    tolerations: setting('More taints that its pods tolerate.', z.array(value.toleration), []),
    priorityClassName: setting('Its priority class; empty for none.', z.string(), priorityClass),
    ...customisationShape,
  };
}

export function updaterShape(namespace: string) {
  return {
    ...workloadShape(namespace, 'system-node-critical'),
    config: optional("The text of the updater's own configuration file.", z.string()),
  };
}

export type Customisation = z.output<z.ZodMiniObject<typeof customisationShape>>;
export type WorkloadSettings = z.output<z.ZodMiniObject<ReturnType<typeof workloadShape>>>;
export type UpdaterSettings = z.output<z.ZodMiniObject<ReturnType<typeof updaterShape>>>;

export const WORKLOAD_READS = ['cluster', 'images', 'networkPolicy', 'metrics'] as const;
export const UPDATER_READS = [...WORKLOAD_READS, 'kubelet', 'openshift', 'updater'] as const;
