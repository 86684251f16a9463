import { mapValues } from 'es-toolkit';
import { type Fields, isFields } from '../../base/data.js';
import { groupKind, type KubeObject } from '../../kube/objects.js';

/**
 * A Secret with its `stringData` moved into `data`, as the server stores it. Applied as `stringData`,
 * its keys would have no owner: a dropped one would stay, and a change by hand would raise no conflict.
 */
export function asStored(object: KubeObject): KubeObject {
  const { stringData, ...rest } = object;
  const data = object.data ?? {};
  if (groupKind(object) !== 'Secret' || !isFields(stringData) || !isFields(data)) return object;
  const entries = Object.entries(stringData);
  // A value that is not a string is a mistake. The object is sent unchanged, so that the server reports it.
  if (!entries.every(([, value]) => typeof value === 'string')) return object;
  const encoded = entries.map(
    ([key, value]) => [key, Buffer.from(String(value)).toString('base64')] as const,
  );
  return { ...rest, data: { ...data, ...Object.fromEntries(encoded) } };
}

/** The annotations in which kubectl, kapp and OpenShift keep a copy of a Secret's values, which may be old values. */
const COPIES = /last-applied|^kapp\.k14s\.io\/original$|^openshift\.io\/token-secret\.value$/;

/** Each form in which a text may repeat one of a Secret's values. */
function formsOf({ data, stringData }: Fields): string[] {
  const texts = (values: unknown) => Object.values(isFields(values) ? values : {}).map(String);
  return [
    ...texts(data).map((value) => Buffer.from(value, 'base64')),
    ...texts(stringData).map((value) => Buffer.from(value)),
  ]
    .flatMap((bytes) => [bytes.toString().trim(), bytes.toString('base64')])
    .flatMap((form) => [form, JSON.stringify(form).slice(1, -1)])
    .filter(Boolean);
}

/**
 * The Secret with `mask` in place of each annotation that repeats one of its values. `other` is another state of the
 * same Secret, whose values count too.
 */
export function withCopiesMasked<T extends Fields>(secret: T, mask: string, other: Fields = {}): T {
  const { metadata } = secret;
  if (!isFields(metadata) || !isFields(metadata.annotations)) return secret;
  const forms = [secret, other].flatMap(formsOf);
  const repeats = (key: string, text: string) =>
    !key.startsWith('tasd/') && (COPIES.test(key) || forms.some((form) => text.includes(form)));
  const annotations = mapValues(metadata.annotations, (text, key) =>
    typeof text === 'string' && repeats(key, text) ? mask : text,
  );
  return { ...secret, metadata: { ...metadata, annotations } };
}
