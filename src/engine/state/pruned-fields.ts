import { isDeepStrictEqual } from 'node:util';
import { isFields, isList, valueAt } from '../../base/data.js';
import type { Api } from '../../kube/client/api.js';
import { when } from '../../kube/client/errors.js';
import { definedBy, TOPOLOGY } from '../../kube/kinds.js';
import { describe, type KubeObject } from '../../kube/objects.js';
import type { Crd } from '../../kube/types.js';
import { ownerOf } from './ownership.js';

// The server drops from a custom resource every field that its CRD's schema does not have.

interface CrdSchema {
  readonly properties?: Readonly<Record<string, CrdSchema>>;
  readonly additionalProperties?: CrdSchema | boolean;
  readonly items?: CrdSchema;
  readonly 'x-kubernetes-preserve-unknown-fields'?: boolean;
  readonly 'x-kubernetes-embedded-resource'?: boolean;
}

/**
 * The fields that are never lost. The server keeps apiVersion, kind and metadata whatever the schema says, and a
 * controller writes the status again.
 */
const SAFE = ['apiVersion', 'kind', 'metadata', 'status'];

/** The paths of the fields of a value that a schema drops. */
export function prunedBy(schema: CrdSchema, value: unknown, path: readonly string[] = []): string[] {
  const { properties, additionalProperties: others, items } = schema;
  if (isList(value)) return items ? value.flatMap((item) => prunedBy(items, item, path)) : [];
  if (!isFields(value)) return [];
  const isResource = path.length === 0 || schema['x-kubernetes-embedded-resource'];
  return Object.entries(value).flatMap(([key, field]) => {
    if (isResource && SAFE.includes(key)) return [];
    const own = properties && Object.hasOwn(properties, key) ? properties[key] : others;
    if (typeof own === 'object') return prunedBy(own, field, [...path, key]);
    return own === true || schema['x-kubernetes-preserve-unknown-fields'] ? [] : [...path, key].join('.');
  });
}

const storedVersionOf = ({ spec }: Crd) => spec.versions.find(({ storage }) => storage);
const schemaOf = (version: unknown) =>
  valueAt(version, ['schema', 'openAPIV3Schema']) as CrdSchema | undefined;

/**
 * Finds the custom resources that are not tasd's and that would lose a field if the CRD became `result`. Each is
 * named with its first lost field, as "field of resource".
 */
export async function readPrunedFields(api: Api, live: Crd, result: Crd): Promise<string[]> {
  const stored = storedVersionOf(live);
  const same = result.spec.versions.find(({ name }) => name === stored?.name);
  // A conversion webhook carries the fields over to a new version. Without a webhook, the new version prunes them
  // too.
  const converts = valueAt(result, ['spec', 'conversion', 'strategy']) === 'Webhook';
  const schemas = [same, converts ? undefined : storedVersionOf(result)]
    .flatMap((version) => schemaOf(version) ?? [])
    .filter((schema) => !isDeepStrictEqual(schema, schemaOf(stored)));
  const kind = { apiVersion: `${live.spec.group}/${stored?.name ?? ''}`, kind: live.spec.names.kind };
  // The updaters write every NodeResourceTopology anew.
  if (schemas.length === 0 || definedBy(live, TOPOLOGY)) return [];
  const lostIn = (each: KubeObject) => schemas.flatMap((schema) => prunedBy(schema, each));
  const matching = (each: KubeObject) => !ownerOf(each) && lostIn(each).length > 0;
  const losing = await api.list(kind, { matching }).catch(when([404], []));
  return losing.map((each) => `${lostIn(each)[0] ?? ''} of ${describe(each)}`);
}
