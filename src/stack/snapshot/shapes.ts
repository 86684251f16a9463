import * as z from 'zod/mini';
import { check } from '../../base/input/check.js';
import type { Document } from '../../base/input/documents.js';
import { ofKind } from '../../base/input/manifests.js';
import { RUNTIME_CLASS } from '../../kube/kinds.js';
import { quantity, resourceName } from '../settings/values.js';

// Schemas for the fields that tasd reads in objects from the user's files. Any other field passes, unless it looks
// like a typo of a listed field.

const text = z.optional(z.string());
const unread = z.optional(z.unknown());
const texts = z.optional(z.record(z.string(), z.string()));
const amount = quantity.check(z.regex(/^[^-]/, 'An amount is never negative.'));
const amounts = z.optional(z.record(resourceName, amount));
const list = <S extends z.ZodMiniType>(item: S) => z.optional(z.array(item));
const effect = z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute', '']);
const metadata = z.looseObject({ name: z.string(), labels: texts });

const resources = z.optional(z.strictObject({ requests: amounts, limits: amounts, claims: unread }));
const container = z.looseObject({
  // Knative and KServe name it themselves.
  name: z._default(z.string(), 'unnamed'),
  resources,
  restartPolicy: z.optional(z.enum(['Always', 'OnFailure', 'Never'])),
});
const requirements = list(
  z.strictObject({
    key: z.string(),
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt']),
    values: list(z.string()),
  }),
);
const nodeAffinity = z.looseObject({
  requiredDuringSchedulingIgnoredDuringExecution: z.optional(
    z.looseObject({
      nodeSelectorTerms: z.array(
        z.looseObject({ matchExpressions: requirements, matchFields: requirements }),
      ),
    }),
  ),
});
const tolerations = list(
  z.looseObject({
    key: text,
    operator: z.optional(z.enum(['Exists', 'Equal', ''])),
    value: text,
    effect: z.optional(effect),
  }),
);

export const podSpecShape = z.looseObject({
  containers: z.array(container).check(z.minLength(1)),
  initContainers: list(container),
  resources,
  overhead: amounts,
  schedulerName: text,
  runtimeClassName: text,
  nodeName: text,
  nodeSelector: texts,
  affinity: z.optional(
    z.looseObject({ nodeAffinity: z.optional(nodeAffinity), podAffinity: unread, podAntiAffinity: unread }),
  ),
  topologySpreadConstraints: list(z.looseObject({})),
  tolerations,
});

const runtimeClassShape = z.looseObject({
  metadata,
  overhead: z.optional(z.looseObject({ podFixed: amounts })),
  scheduling: z.optional(z.looseObject({ nodeSelector: texts, tolerations })),
});

export type RuntimeClass = z.output<typeof runtimeClassShape>;

export function runtimeClassesIn(documents: readonly Document[]): RuntimeClass[] {
  return ofKind(documents, RUNTIME_CLASS.kind).map((document) => check(runtimeClassShape, document));
}

export const nodeShape = z.looseObject({
  metadata,
  spec: z.optional(
    z.looseObject({
      unschedulable: z.optional(z.boolean()),
      taints: list(z.looseObject({ key: z.string(), value: text, effect })),
    }),
  ),
  status: z.optional(z.looseObject({ allocatable: z.optional(z.record(z.string(), amount)) })),
});

export const topologyShape = z.looseObject({
  metadata,
  topologyPolicies: list(z.string()),
  attributes: list(z.looseObject({ name: z.string(), value: z._default(z.string(), '') })),
  zones: z.array(
    z.looseObject({
      name: z.string(),
      type: z.string(),
      costs: list(z.looseObject({ name: z.string(), value: z.int() })),
      resources: list(
        z.looseObject({ name: z.string(), capacity: quantity, allocatable: quantity, available: quantity }),
      ),
    }),
  ),
});
