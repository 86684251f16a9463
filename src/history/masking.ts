import { mapValues } from 'es-toolkit';
import { asJson, canonical, type Fields, isFields, omit } from '../base/data.js';
import { failure } from '../base/errors.js';
import { nameSome } from '../base/text.js';
import { valueAt } from '../input/documents.js';
import { is, SECRET } from '../kube/kinds.js';
import { describe, keyOf, type KubeObject } from '../kube/objects.js';
import type { Customisation } from '../settings/component.js';
import type { Part } from './format.js';

/** Stands for a Secret's value. It is no base64, so as `data` no server would store it. */
export const MASK = '<masked>';

const hide = (values: unknown) =>
  isFields(values) ? mapValues(values, (value) => (value === null ? null : MASK)) : MASK;

/** A Secret, or a merge patch for one, with every value masked under `data`. */
function maskValues<T extends Fields>({ data, stringData, ...rest }: T): T {
  const values = { ...(data as Fields | undefined), ...(stringData as Fields | undefined) };
  return { ...rest, ...((data ?? stringData) ? { data: hide(values) } : {}) } as T;
}

function maskPatch(patch: Customisation['patches'][number]) {
  if (patch.target.kind.toLowerCase() !== 'secret') return patch;
  const json = patch.json?.map((step) =>
    step.value === undefined || !/^(\/(data|stringData)(\/|$)|$)/.test(step.path)
      ? step
      : { ...step, path: step.path.replace(/^\/stringData\//, '/data/'), value: hide(step.value) },
  );
  return { ...patch, json, merge: patch.merge && maskValues(patch.merge) };
}

/** The part without any Secret's value, in its extras, its objects or its patches. */
export function masked({ settings, extras, objects }: Part): Part {
  const mask = (object: KubeObject) => (is(object, SECRET) ? maskValues(object) : object);
  return asJson({
    settings: mapValues(settings, (value, path) =>
      path.endsWith('.patches') ? (value as Customisation['patches']).map(maskPatch) : value,
    ),
    extras: extras.map(mask),
    objects: objects.map((entry) => ({ ...entry, object: mask(entry.object) })),
  });
}

export function maskedKeys(object: KubeObject): string[] {
  const maps = is(object, SECRET) ? [object.data, object.stringData].filter(isFields) : [];
  return maps.flatMap((values) => Object.keys(values).filter((key) => values[key] === MASK));
}

/** Whether a Secret has other values now, as far as the old ones can be read. */
export function differInSecrets(old: Part, now: Part): boolean {
  const valuesIn = ({ objects }: Part, secret: KubeObject) =>
    canonical(objects.find(({ object }) => keyOf(object) === keyOf(secret))?.object.data ?? {});
  return old.objects.some(
    ({ object }) =>
      is(object, SECRET) &&
      maskedKeys(object).length === 0 &&
      valuesIn(old, object) !== valuesIn(now, object),
  );
}

/** The Secret with the values of `source` in place of its masks, so that a mask never overwrites anything. */
export function unmasked(secret: KubeObject, source: KubeObject | undefined): KubeObject {
  const keys = maskedKeys(secret);
  if (keys.length === 0) return secret;
  const values = Object.fromEntries(keys.map((key) => [key, valueAt(source, ['data', key])]));
  const missing = keys.filter((key) => values[key] === undefined);
  if (missing.length > 0) {
    const message = `${describe(secret)} has a mask for ${nameSome(missing)}, and there is no such value to keep.`;
    throw failure(
      'MaskedSecret',
      message,
      'Fill the value in, or take the config from "tasd config get --show-secrets".',
      { subject: 'manifest' },
    );
  }
  const stringData = secret.stringData && omit(secret.stringData as Fields, keys);
  return asJson({ ...secret, stringData, data: { ...(secret.data as Fields | undefined), ...values } });
}
