// The guards of --take-ownership. The tool that had the objects must not change or delete them afterwards.

import { compact, uniq, uniqBy } from 'es-toolkit';
import { command } from '../../base/command.js';
import { valueAt } from '../../base/data.js';
import { all } from '../../base/errors.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import { parseJson } from '../../base/json.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { writes } from '../../engine/plan/change.js';
import { isClaimedByTool, whoManages } from '../../engine/state/ownership.js';
import type { Api } from '../../kube/client/api.js';
import { ifAllowed, when } from '../../kube/client/errors.js';
import { CONFIG_MAP, is, SECRET } from '../../kube/kinds.js';
import { type Kind, type KubeObject, refOf } from '../../kube/objects.js';

/** Where Helm keeps the revisions of a release. */
export interface HelmRecord {
  readonly release: string;
  /** Absent if tasd could not tell whether some namespace has a record of this kind. */
  readonly namespace?: string;
  readonly kind: string;
}

function takenIn({ changes, prune }: ChangeSet): KubeObject[] {
  return compact([...changes.filter(writes), ...prune.targets].map(({ live }) => live)).filter(
    isClaimedByTool,
  );
}

const selectorOf = (release: string) => `owner=helm,name=${release}`;

interface Release {
  readonly name: string;
  /** The namespace that the release installs into. */
  readonly namespace: string;
  /** The namespace of the Flux HelmRelease that made the release, if one did. */
  readonly fluxNamespace?: string;
}

function releasesIn(changeSet: ChangeSet): Release[] {
  const releases = takenIn(changeSet).flatMap(({ metadata: { annotations = {}, labels = {} } }) => {
    const name = annotations['meta.helm.sh/release-name'];
    const fluxNamespace = labels['helm.toolkit.fluxcd.io/namespace'];
    const namespace = annotations['meta.helm.sh/release-namespace'] ?? fluxNamespace;
    return name && namespace ? { name, namespace, fluxNamespace } : [];
  });
  return uniqBy(releases, (release) => JSON.stringify(release));
}

/** The namespace that a record's release installs into. Helm stores a release as gzipped JSON in base64. */
function namespaceIn(record: KubeObject): unknown {
  const stored = String(valueAt(record, ['data', 'release']));
  const encoded = is(record, SECRET) ? Buffer.from(stored, 'base64').toString() : stored;
  try {
    const json = process.getBuiltinModule('node:zlib').gunzipSync(Buffer.from(encoded, 'base64'));
    return valueAt(parseJson(json.toString()), ['namespace']);
  } catch {
    return undefined;
  }
}

/** Looks for a release's record in the namespace of the release, and in that of its HelmRelease. */
async function searchUsualPlaces(api: Api, release: Release, kind: Kind): Promise<KubeObject[]> {
  const query = { labels: selectorOf(release.name), metadataOnly: true };
  return (await all(usualPlaces(release).map((namespace) => api.list(kind, { ...query, namespace })))).flat();
}

function usualPlaces({ namespace, fluxNamespace }: Release): string[] {
  return uniq(compact([namespace, fluxNamespace]));
}

/**
 * Finds the records of one kind. A HelmRelease can have them in any namespace, and may be gone by now, so all
 * namespaces are searched. Another release may have the same name, and nobody must be told to delete that release's
 * record. So one record in each namespace is read, to see where its release installs.
 */
async function search(api: Api, release: Release, kind: Kind): Promise<HelmRecord[]> {
  const query = { labels: selectorOf(release.name), metadataOnly: true };
  const everywhere = release.fluxNamespace ? await ifAllowed(api.list(kind, query)) : undefined;
  const found = everywhere?.known ? everywhere.value : await searchUsualPlaces(api, release, kind);
  const unchecked = { release: release.name, kind: kind.kind };
  const judge = async (record: KubeObject): Promise<HelmRecord | undefined> => {
    const { namespace = '' } = record.metadata;
    const whole = everywhere && (await api.get(refOf(record)).catch(when([403], undefined)));
    const target = whole && namespaceIn(whole);
    if (target) return target === release.namespace ? { ...unchecked, namespace } : undefined;
    return usualPlaces(release).includes(namespace) ? { ...unchecked, namespace } : unchecked;
  };
  const records = await all(uniqBy(found, ({ metadata }) => metadata.namespace).map(judge));
  return compact([...records, everywhere?.known === false && unchecked]);
}

/** Finds Helm's records of the releases whose objects a run takes over. */
export async function readHelmRecords(api: Api, changeSet: ChangeSet): Promise<HelmRecord[]> {
  const searches = releasesIn(changeSet).flatMap((release) =>
    [SECRET, CONFIG_MAP].map((kind) => search(api, release, kind)),
  );
  return uniqBy((await all(searches)).flat(), (record) => JSON.stringify(record));
}

/** Refuses a run while Helm has a record of the release, and warns where tasd could not tell. */
export function guardHelmRecords(records: readonly HelmRecord[]): Finding[] {
  return records.map(({ release, namespace, kind }) =>
    namespace
      ? fault(
          'HelmRelease',
          `Helm still has a record of the release "${release}", so uninstalling that release would delete the stack.`,
          `Make Helm forget the release, which leaves all of its objects running: "${command`kubectl delete ${kind.toLowerCase()} --namespace ${namespace} --selector ${selectorOf(release)}`}". Then run this command again.`,
          { subject: 'ownership' },
        )
      : warning(
          'Unchecked',
          `Not checked: whether Helm has a record of the release "${release}" in a ${kind} of another namespace, since tasd could not read them all.`,
          `If the HelmRelease has or had spec.storageNamespace, delete the record in that namespace. "${command`kubectl get ${kind.toLowerCase()} --all-namespaces --selector ${selectorOf(release)}`}" lists the records of that name.`,
        ),
  );
}

/**
 * Warns that Flux or Argo CD may still apply the objects that the run takes over. They may run in another cluster, so
 * tasd cannot check.
 */
export function adviseReconcilers(changeSet: ChangeSet): Finding[] {
  const owners = takenIn(changeSet)
    .map(whoManages)
    .filter(({ tool }) => tool !== 'Helm');
  return uniq(owners.map(({ description }) => description)).map((owner) =>
    warning(
      'Unchecked',
      `Not checked: that ${owner} has stopped applying these objects.`,
      'Suspend it, and then delete it without pruning. Otherwise it takes the objects back.',
    ),
  );
}
