import { cloneDeepWith, mapValues, omit, pickBy } from 'es-toolkit';
import { command } from '../../base/command.js';
import { asJson, canonical, type Fields, isFields, valueAt } from '../../base/data.js';
import { failure } from '../../base/errors.js';
import { nameSome } from '../../base/text.js';
import { withCopiesMasked } from '../../engine/plan/secrets.js';
import { is, SECRET } from '../../kube/kinds.js';
import { describe, keyOf, type KubeObject, withMetadata } from '../../kube/objects.js';
import type { Customisation } from '../../stack/settings/component.js';
import type { Part } from './format.js';

/** The placeholder for a Secret's value. It is not valid base64, so no server would store it under `data`. */
export const MASK = '<masked>';

const hide = (values: unknown) =>
  isFields(values) ? mapValues(values, (value) => (value === null ? null : MASK)) : MASK;

/**
 * Masks a Secret, or a merge patch for a Secret. All keys move to `data`, and their values are masked. So is each
 * annotation that repeats a value.
 */
function maskValues<T extends Fields>(secret: T): T {
  const { data, stringData, ...rest } = withCopiesMasked(secret, MASK);
  const values = { ...(data as Fields | undefined), ...(stringData as Fields | undefined) };
  return { ...rest, ...((data ?? stringData) ? { data: hide(values) } : {}) } as T;
}

/** A deep copy of the value, with a mask in place of each of the `texts`. */
function replacing(value: unknown, texts: ReadonlySet<unknown>): unknown {
  return cloneDeepWith(value, (each) => (texts.has(each) ? MASK : undefined));
}

/**
 * Masks the values in a patch for a Secret. `copies` holds the texts of the annotations that repeat a Secret's value,
 * since the patch may have set these annotations.
 */
function maskPatch(patch: Customisation['patches'][number], copies: ReadonlySet<unknown>) {
  if (patch.target.kind.toLowerCase() !== 'secret') return patch;
  // A masked Secret has all of its keys under `data`.
  const moved = (pointer: string) => pointer.replace(/^\/stringData(?=\/|$)/, '/data');
  const json = patch.json?.map((step) => {
    const setsValue = step.value !== undefined && /^(\/(data|stringData)(\/|$)|$)/.test(step.path);
    const value = setsValue ? hide(step.value) : replacing(step.value, copies);
    return { ...step, path: moved(step.path), from: step.from && moved(step.from), value };
  });
  return { ...patch, json, merge: patch.merge && replacing(maskValues(patch.merge), copies) };
}

function copiesIn(secret: KubeObject): string[] {
  const { annotations = {} } = withCopiesMasked(secret, MASK).metadata;
  return Object.values(
    pickBy(secret.metadata.annotations ?? {}, (_text, key) => annotations[key] === MASK),
  ).map(String);
}

/** The part without any Secret's value, in its extras, its objects or its patches. */
export function masked({ settings, extras, objects }: Part): Part {
  const mask = (object: KubeObject) => (is(object, SECRET) ? maskValues(object) : object);
  const copies = new Set(objects.flatMap(({ object }) => (is(object, SECRET) ? copiesIn(object) : [])));
  return asJson({
    settings: mapValues(settings, (value, path) =>
      path.endsWith('.patches')
        ? (value as Customisation['patches']).map((patch) => maskPatch(patch, copies))
        : value,
    ),
    extras: extras.map(mask),
    objects: objects.map((entry) => ({ ...entry, object: mask(entry.object) })),
  });
}

const masksIn = (values: unknown) =>
  isFields(values) ? Object.keys(values).filter((key) => values[key] === MASK) : [];

/** The keys and the annotations of a Secret that are masked. */
export function maskedKeys(object: KubeObject): string[] {
  return is(object, SECRET)
    ? [object.data, object.stringData, object.metadata.annotations].flatMap(masksIn)
    : [];
}

export function hasSecrets({ objects }: Part): boolean {
  return objects.some(({ object }) => is(object, SECRET));
}

/** The Secrets that are in both parts, and differ between them. */
export function changedSecrets(old: Part, now: Part): KubeObject[] {
  const before = new Map(old.objects.map(({ object }) => [keyOf(object), object]));
  const differs = (secret: KubeObject) =>
    canonical(before.get(keyOf(secret)) ?? secret) !== canonical(secret);
  return now.objects.map(({ object }) => object).filter((object) => is(object, SECRET) && differs(object));
}

/** The Secret with the values of `source` in place of its masks. A mask stays where `source` has no such value. */
export function withValuesOf(source: KubeObject | undefined, secret: KubeObject): KubeObject {
  if (maskedKeys(secret).length === 0) return secret;
  const take = (keys: readonly string[], from: unknown) =>
    Object.fromEntries(keys.map((key) => [key, (valueAt(from, [key]) as string | undefined) ?? MASK]));
  const values = take([secret.data, secret.stringData].flatMap(masksIn), source?.data);
  const annotations = take(masksIn(secret.metadata.annotations), source?.metadata.annotations);
  const stringData = secret.stringData && omit(secret.stringData as Fields, Object.keys(values));
  const data = { ...(secret.data as Fields | undefined), ...values };
  return asJson(withMetadata({ ...secret, stringData, data }, { annotations }));
}

/** Fills a Secret's masks with the live Secret's values, so that it can be applied. It throws if a mask is left. */
export function unmasked(secret: KubeObject, live: KubeObject | undefined): KubeObject {
  const filled = withValuesOf(live, secret);
  const missing = maskedKeys(filled);
  if (missing.length === 0) return filled;
  const message = `${describe(secret)} has a mask for ${nameSome(missing)}, and this run has no value to put there.`;
  const hint = `Fill the value in. With --reuse-config or "${command`tasd config get`}", add --show-secrets.`;
  throw failure('MaskedSecret', message, hint, { subject: 'manifest' });
}
