import * as z from 'zod/mini';
import { PORTION } from '../../base/portion.js';
import { DURATION } from '../../base/time.js';
import { QUANTITY } from '../../kube/quantity.js';

const LABEL_NAME = '[A-Za-z\\d]([-\\w.]{0,61}[A-Za-z\\d])?';
const SUBDOMAIN = '[a-z\\d]([-a-z\\d.]{0,251}[a-z\\d])?';

export function matching(pattern: RegExp, hint: string) {
  return z.string().check(z.regex(pattern, hint));
}

/** Attaches the text that the JSON Schema and the manual show. */
export function about<S extends z.ZodMiniType>(description: string, schema: S): S {
  return schema.check(z.describe(description));
}

/** A setting with a default. */
export function setting<S extends z.ZodMiniType>(
  description: string,
  schema: S,
  fallback: z.core.util.NoUndefined<z.output<S>>,
) {
  return about(description, z._default(schema, fallback));
}

/** A setting that may be left out. */
export function optional<S extends z.ZodMiniType>(description: string, schema: S) {
  return about(description, z.optional(schema));
}

export function toggle(description: string, fallback = false) {
  return setting(description, z.boolean(), fallback);
}

/** A map of settings that may be left out as a whole. */
export function section<Shape extends z.core.$ZodLooseShape>(shape: Shape) {
  const schema = z.strictObject(shape);
  return z.prefault(schema, {} as z.core.util.NoUndefined<z.input<typeof schema>>);
}

const NOT_BLANK = /[^\s,]/;

/** Whether text has only spaces and commas. A script makes such text from unset variables, as in "$A,$B". */
export function isBlank(given: string): boolean {
  return !NOT_BLANK.test(given);
}

export const GIVE_A_VALUE = 'Give a value. For the default, leave it out.';

export const text = z.string('Give text.').check(z.regex(NOT_BLANK, GIVE_A_VALUE));
export const duration = matching(DURATION, 'Write a duration with its unit, like 90s, 1m30s or 500ms.');
export const portion = matching(PORTION, 'Write a number of nodes or a percentage, like 2 or 10%.');
export const quantity = matching(QUANTITY, 'Write a quantity, like 2, 500m or 4Gi.');
export const hostPath = matching(/^\/[^\n]*$/, 'Write an absolute path.');
export const verbosity = z.int().check(z.gte(0));
export const port = z.int().check(z.gte(1), z.lte(65535));
export const objectName = matching(
  new RegExp(`^${SUBDOMAIN}$`),
  'Use lower-case letters, digits, "-" and ".".',
);
export const namespaceName = matching(
  /^[a-z\d]([-a-z\d]{0,61}[a-z\d])?$/,
  'Use up to 63 lower-case letters, digits and "-".',
);
export const image = matching(
  /^[a-zA-Z\d][-\w.:/]*(@sha256:[a-f\d]{64})?$/,
  'Write it like registry.example/name:tag.',
);

const key = matching(new RegExp(`^(${SUBDOMAIN}/)?${LABEL_NAME}$`), 'Write a key like example.com/name.');
const labelValue = matching(
  new RegExp(`^(${LABEL_NAME})?$`),
  'Use up to 63 letters, digits, "-", "_" and ".".',
);

export const labels = z.record(key, labelValue);
export const annotations = z.record(key, z.string());

export const toleration = z
  .strictObject({
    key: z.optional(key),
    operator: z.optional(z.enum(['Exists', 'Equal'])),
    value: z.optional(labelValue),
    effect: z.optional(z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute'])),
    tolerationSeconds: z.optional(z.int()),
  })
  .check(
    z.refine(
      (t) => (t.operator === 'Exists' ? !t.value : !!t.key),
      'Exists takes no value, and Equal needs a key.',
    ),
  );

export const resourceName = matching(
  new RegExp(`^(cpu|memory|(ephemeral-)?storage|hugepages-\\w+|${SUBDOMAIN}/${LABEL_NAME})$`),
  'Write cpu, memory, ephemeral-storage, hugepages-2Mi or a name like example.com/gpu.',
);

const amounts = z.optional(z.record(resourceName, quantity));
export const resources = z.strictObject({ requests: amounts, limits: amounts });

export const patch = z
  .strictObject({
    target: z.strictObject({ kind: z.string(), name: z.optional(z.string()) }),
    merge: z.optional(z.record(z.string(), z.unknown())),
    json: z.optional(
      z.array(
        z.strictObject({
          op: z.enum(['add', 'remove', 'replace', 'move', 'copy', 'test']),
          path: z.string(),
          from: z.optional(z.string()),
          value: z.optional(z.unknown()),
        }),
      ),
    ),
  })
  .check(z.refine(({ merge, json }) => !merge !== !json, 'Give either merge or json.'));
