import { asJson, type Fields, isFields, isList, valueAt } from '../../base/data.js';
import { CONFIG_MAP, is, SECRET } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import { KEY_FIELDS } from '../state/keys.js';
import { appliedPart } from '../state/managed-fields.js';

// A manifest leaves a value blank where a program is to fill it in, as an operator does with its certificate.

/** One value of an object that may be a placeholder. */
interface Slot {
  readonly holder: Fields;
  readonly key: string;
  readonly isBase64: boolean;
}

/**
 * The values that may be placeholders: the keys of a Secret or a ConfigMap, and the caBundle of a webhook, a CRD or
 * an APIService. The map's key identifies the same value in another state of the object.
 */
function slotsIn(object: KubeObject): Map<string, Slot> {
  const slots = new Map<string, Slot>();
  const note = (id: string, holder: unknown, key: string, isBase64 = true) => {
    if (isFields(holder) && typeof holder[key] === 'string') slots.set(id, { holder, key, isBase64 });
  };
  for (const field of is(object, SECRET, CONFIG_MAP) ? KEY_FIELDS : [])
    for (const key of Object.keys(object[field] ?? {}))
      note(`${field} ${key}`, object[field], key, is(object, SECRET) || field === 'binaryData');
  for (const webhook of isList(object.webhooks) ? object.webhooks : [])
    note(`webhook ${String(valueAt(webhook, ['name']))}`, valueAt(webhook, ['clientConfig']), 'caBundle');
  note('conversion', valueAt(object.spec, ['conversion', 'webhook', 'clientConfig']), 'caBundle');
  note('spec', object.spec, 'caBundle');
  return slots;
}

function isBlank({ holder, key, isBase64 }: Slot): boolean {
  const value = String(holder[key]);
  return (isBase64 ? Buffer.from(value, 'base64').toString() : value).trim() === '';
}

/** The manifest without the placeholders that someone else has filled in. Those values then stay theirs. */
export function withoutFilledPlaceholders(manifest: KubeObject, live: KubeObject): KubeObject {
  if (![...slotsIn(manifest).values()].some(isBlank)) return manifest;
  const copy = asJson(manifest);
  const [present, ours] = [slotsIn(live), slotsIn(appliedPart(live))];
  for (const [id, slot] of slotsIn(copy)) {
    const theirs = ours.has(id) ? undefined : present.get(id);
    if (isBlank(slot) && theirs && !isBlank(theirs)) Reflect.deleteProperty(slot.holder, slot.key);
  }
  for (const field of KEY_FIELDS)
    if (Object.keys(copy[field] ?? {}).length === 0) Reflect.deleteProperty(copy, field);
  return copy;
}
