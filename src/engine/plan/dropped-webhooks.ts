// A program that injects a caBundle owns that field. If a manifest drops the webhook, an apply would leave the caBundle
// behind with no webhook around it, and then fail validation. So the injector must lose that field first.

import { type Fields, valueAt } from '../../base/data.js';
import { CRD, is, isWebhookConfiguration } from '../../kube/kinds.js';
import type { KubeObject, ManagedFields } from '../../kube/objects.js';
import { appliedPart, isOurs, withoutFields } from '../state/managed-fields.js';
import { itemsAt } from './unvalidated.js';

export interface DroppedWebhooks {
  /** The object's managedFields, in which only tasd owns any part of those webhooks. */
  readonly managedFields: readonly ManagedFields[];
  /** The manifest with those webhooks still in it, which a dry run accepts. */
  readonly interim: KubeObject;
  /** Takes those webhooks out of the result of that dry run. */
  readonly drop: (result: KubeObject) => KubeObject;
}

function withConversion(crd: KubeObject, conversion: unknown): KubeObject {
  return { ...crd, spec: { ...(crd.spec as Fields), conversion } };
}

/** The webhooks of tasd's that the manifest drops, each as its path in a FieldsV1 set. */
function droppedIn(
  manifest: KubeObject,
  applied: KubeObject,
): Omit<DroppedWebhooks, 'managedFields'> & { paths: string[][] } {
  if (is(manifest, CRD)) {
    const [old, wanted] = [applied, manifest].map(({ spec }) => valueAt(spec, ['conversion']));
    const drops = valueAt(old, ['webhook']) && !valueAt(wanted, ['webhook']);
    return {
      paths: drops ? [['f:spec', 'f:conversion', 'f:webhook']] : [],
      interim: withConversion(manifest, old),
      drop: (result) => withConversion(result, wanted ?? { strategy: 'None' }),
    };
  }
  const wanted = itemsAt(manifest, 'webhooks');
  const dropped = itemsAt(applied, 'webhooks').filter(
    ({ name }) => !wanted.some((each) => each.name === name),
  );
  const stays = ({ name }: Fields) => !dropped.some((each) => each.name === name);
  return {
    paths: dropped.map(({ name }) => ['f:webhooks', `k:${JSON.stringify({ name })}`]),
    interim: { ...manifest, webhooks: [...wanted, ...dropped] },
    drop: (result) => ({ ...result, webhooks: itemsAt(result, 'webhooks').filter(stays) }),
  };
}

/** What an update must do first, if the manifest drops a webhook of which someone else owns a part. */
export function droppedWebhooks(manifest: KubeObject, live: KubeObject): DroppedWebhooks | undefined {
  if (!is(manifest, CRD) && !isWebhookConfiguration(manifest)) return undefined;
  const { paths, ...dropped } = droppedIn(manifest, appliedPart(live));
  const entries = live.metadata.managedFields ?? [];
  const release = (entry: ManagedFields, path: readonly string[]): ManagedFields => {
    const owned = valueAt(entry.fieldsV1, path);
    if (isOurs(entry) || !owned) return entry;
    const taken = path.reduceRight<unknown>((inner, key) => ({ [key]: inner }), owned);
    return { ...entry, fieldsV1: withoutFields(entry.fieldsV1 ?? {}, taken) };
  };
  const managedFields = entries.map((entry) => paths.reduce(release, entry));
  return managedFields.some((entry) => !entries.includes(entry)) ? { ...dropped, managedFields } : undefined;
}
