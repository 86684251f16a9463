import { omit } from '../../base/data.js';
import { usageError } from '../../base/problem.js';
import { suggest } from '../../base/text.js';
import { type Component, COMPONENTS } from '../../config/components.js';
import type { Config } from '../../config/config.js';
import { OWNER, PART_OF } from '../../engine/state/ownership.js';
import { checkManifest, readManifests } from '../../input/manifests.js';
import { definedBy, guessNamespaced } from '../../kube/kinds.js';
import {
  describe,
  type Kind,
  type KubeObject,
  withMetadata,
  withoutServerFields,
} from '../../kube/objects.js';

/** One of the user's own objects, and the component it belongs to. */
export interface Extra {
  readonly component: Component;
  readonly object: KubeObject;
}

const COMPONENT_ANNOTATION = 'tasd/component';

/** Drops what an export from a cluster carries along. */
function clean(object: KubeObject): KubeObject {
  const {
    metadata: { labels, annotations, ...metadata },
    ...rest
  } = withoutServerFields(object);
  return withMetadata(
    { ...rest, metadata },
    {
      labels: omit(labels, [PART_OF]),
      annotations: omit(annotations, [OWNER, 'kubectl.kubernetes.io/last-applied-configuration']),
    },
  );
}

async function read(items: readonly unknown[]): Promise<KubeObject[]> {
  const objects: KubeObject[] = [];
  for (const item of items) {
    objects.push(
      ...(typeof item === 'string' ? (await readManifests(item)).map(checkManifest) : [item as KubeObject]),
    );
  }
  return objects.map(clean);
}

/** The config with the manifests in place of their paths, for several operations on input that can be read only once. */
export async function inlineExtras(config: Config): Promise<Config> {
  return { ...config, extra: await read(config.extra) };
}

/** By its annotation; else by the namespace it is in; else the last component of the run. */
function componentOf(object: KubeObject, config: Config, components: readonly Component[]): Component {
  const word = object.metadata.annotations?.[COMPONENT_ANNOTATION];
  const named = COMPONENTS.find((component) => component === word?.toLowerCase());
  if (word !== undefined && !named)
    throw usageError(
      `${describe(object)} names the component "${word}" in ${COMPONENT_ANNOTATION}.`,
      suggest(word, COMPONENTS),
    );
  const neighbour = [...components, ...COMPONENTS].find(
    (component) => component !== 'api' && config[component].namespace === object.metadata.namespace,
  );
  return named ?? neighbour ?? components.at(-1) ?? 'api';
}

/** Reads the extras of the components in a run. */
export async function readExtras(
  config: Config,
  components: readonly Component[],
  warn: (message: string) => void,
): Promise<Extra[]> {
  const extras: Extra[] = [];
  for (const component of components) {
    extras.push(...(await read(config[component].extra)).map((object) => ({ component, object })));
  }
  for (const object of await read(config.extra)) {
    const component = componentOf(object, config, components);
    if (components.includes(component)) extras.push({ component, object });
    else
      warn(`${describe(object)} belongs to ${component}, which is not part of this run, so it is left out.`);
  }
  return extras;
}

/** Gives each namespaced extra a namespace, and takes it from the others. `known` says what the cluster said. */
export function scopeExtras(
  extras: readonly Extra[],
  config: Config,
  known: (kind: Kind) => boolean | undefined = () => undefined,
): Extra[] {
  return extras.map(({ component, object }) => {
    const defined = extras.map((extra) => definedBy(extra.object, object)).find(Boolean);
    const { namespace = component === 'api' ? 'default' : config[component].namespace, ...metadata } =
      object.metadata;
    const namespaced = known(object) ?? defined?.namespaced ?? guessNamespaced(object);
    return { component, object: { ...object, metadata: namespaced ? { ...metadata, namespace } : metadata } };
  });
}
