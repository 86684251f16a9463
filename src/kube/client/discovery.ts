import { failure } from '../../base/problem.js';
import { suggest } from '../../base/text.js';
import { definedBy, knownResource, type Resource } from '../kinds.js';
import { groupOf, type Kind, type KubeObject } from '../objects.js';
import type { Api } from './api.js';
import { when } from './errors.js';

interface Served extends Resource {
  readonly verbs: readonly string[];
}

interface ResourceList {
  readonly resources: { name: string; kind: string; namespaced: boolean; verbs: string[] }[];
}

interface Group {
  readonly preferredVersion: { groupVersion: string };
}

interface AggregatedList {
  readonly items?: {
    metadata: { name?: string };
    versions: {
      version: string;
      freshness?: string;
      resources?: { resource: string; responseKind?: { kind: string }; scope: string; verbs: string[] }[];
    }[];
  }[];
}

const AGGREGATED = ['v2', 'v2beta1'].map(
  (v) => `application/json;g=apidiscovery.k8s.io;v=${v};as=APIGroupDiscoveryList`,
);

export function rootOf(apiVersion: string): string {
  return `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion}`;
}

/** Finds the URL and scope of any kind, asking the server once for each API version. */
export class Discovery {
  private readonly versions = new Map<string, Promise<Served[]>>();
  private readonly definitions: KubeObject[] = [];

  /** Makes the kinds of these CRDs known before the cluster has them. */
  expect(objects: readonly KubeObject[]): void {
    this.definitions.push(...objects);
  }

  async find(api: Api, kind: Kind): Promise<Resource | undefined> {
    return (
      knownResource(kind) ??
      this.definitions.map((object) => definedBy(object, kind)).find(Boolean) ??
      (await this.served(api, kind.apiVersion)).find((resource) => resource.kind === kind.kind)
    );
  }

  async require(api: Api, kind: Kind): Promise<Resource> {
    const resource = await this.find(api, kind);
    if (resource) return resource;
    const kinds = (await this.served(api, kind.apiVersion)).map((served) => served.kind);
    throw failure(
      'UnknownKind',
      `The cluster does not serve the kind ${kind.kind} in ${kind.apiVersion}.`,
      kinds.length > 0
        ? suggest(kind.kind, kinds)
        : 'Install its CRD first, or pass the CRD with --extra as well.',
    );
  }

  /** The kind in its own API version or, if the cluster has dropped that, in the group's preferred one. */
  async findInAnyVersion(api: Api, kind: Kind): Promise<Resource | undefined> {
    const exact = await this.find(api, kind);
    if (exact || !groupOf(kind)) return exact;
    const group = await api
      .read<Group>(`/apis/${groupOf(kind)}`, `discover ${groupOf(kind)}`)
      .catch(when([404], undefined));
    return group && this.find(api, { apiVersion: group.preferredVersion.groupVersion, kind: kind.kind });
  }

  /** Every kind that the deletion of a namespace would delete. Fails if a group does not answer. */
  async namespacedKinds(api: Api): Promise<Resource[]> {
    const accept = [...AGGREGATED, 'application/json'].join(',');
    const lists = await Promise.all(
      ['/api', '/apis'].map((path) =>
        api.read<AggregatedList & { groups?: Group[] }>(path, 'discover the API', { accept }),
      ),
    );
    const served = await Promise.all(
      lists.flatMap(({ items, groups }) => {
        if (!items) {
          return (groups?.map((group) => group.preferredVersion.groupVersion) ?? ['v1']).map((v) =>
            this.served(api, v),
          );
        }
        return items.flatMap(({ metadata, versions }) =>
          versions.map(async ({ version, freshness, resources = [] }): Promise<Served[]> => {
            const apiVersion = metadata.name ? `${metadata.name}/${version}` : version;
            if (freshness === 'Stale') return this.served(api, apiVersion);
            return resources.map(({ resource, responseKind, scope, verbs }) => {
              return {
                apiVersion,
                kind: responseKind?.kind ?? resource,
                plural: resource,
                namespaced: scope === 'Namespaced',
                verbs,
              };
            });
          }),
        );
      }),
    );
    const deletable = served
      .flat()
      .filter(({ namespaced, verbs }) => namespaced && verbs.includes('list') && verbs.includes('delete'));
    // Versions come in order of preference, and a Map keeps the last entry for a key.
    return [
      ...new Map(
        deletable.reverse().map((resource) => [`${resource.plural}.${groupOf(resource)}`, resource]),
      ).values(),
    ];
  }

  private served(api: Api, apiVersion: string): Promise<Served[]> {
    const served =
      this.versions.get(apiVersion) ??
      api
        .read<ResourceList>(rootOf(apiVersion), `discover ${apiVersion}`, { attempts: 6 })
        .catch(when([404], { resources: [] }))
        .then(({ resources }) =>
          resources
            .filter(({ name }) => !name.includes('/'))
            .map(({ name, ...rest }) => ({ ...rest, apiVersion, plural: name })),
        );
    this.versions.set(apiVersion, served);
    served.catch(() => this.versions.delete(apiVersion));
    return served;
  }
}
