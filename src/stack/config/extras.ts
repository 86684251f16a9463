import type { Document } from '../../base/input/documents.js';
import { checkManifest } from '../../base/input/manifests.js';
import { asWritten } from '../../engine/state/ownership.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Component } from '../components/registry.js';
import type { Config } from './config.js';
import type { Extra } from './spec.js';

/** Reads the extras of the `components`, and the config's top-level extras, from files, folders or stdin. */
export async function readExtras(
  config: Config,
  components: readonly Component[],
  read: (path: string) => Promise<Document[]>,
): Promise<Extra[]> {
  const extras: Extra[] = [];
  for (const component of [...components.map(({ name }) => name), undefined]) {
    for (const item of component ? config[component].extra : config.extra) {
      const objects = typeof item === 'string' ? (await read(item)).map(checkManifest) : [item as KubeObject];
      extras.push(...objects.map((object) => ({ component, object: asWritten(object) })));
    }
  }
  return extras;
}
