// The guards of --take-ownership. The tool that had the objects must not change or delete them afterwards.

import { compact, uniq, uniqBy } from 'es-toolkit';
import { command } from '../../base/command.js';
import { all } from '../../base/errors.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { writes } from '../../engine/plan/change.js';
import { isClaimedByTool, whoManages } from '../../engine/state/ownership.js';
import type { Api } from '../../kube/client/api.js';
import { CONFIG_MAP, SECRET } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';

/** Where Helm keeps the revisions of a release. */
export interface HelmRecord {
  readonly release: string;
  readonly namespace: string;
  readonly kind: string;
}

function takenIn({ changes, prune }: ChangeSet): KubeObject[] {
  return compact([...changes.filter(writes), ...prune.targets].map(({ live }) => live)).filter(
    isClaimedByTool,
  );
}

const selectorOf = (release: string) => `owner=helm,name=${release}`;

/**
 * Finds Helm's records of the releases whose objects a run takes over. For a release that Flux manages, the record is
 * in the namespace of the HelmRelease.
 */
export async function readHelmRecords(api: Api, changeSet: ChangeSet): Promise<HelmRecord[]> {
  const places = takenIn(changeSet).flatMap(({ metadata: { annotations = {}, labels = {} } }) => {
    const release = annotations['meta.helm.sh/release-name'];
    const namespaces = [
      annotations['meta.helm.sh/release-namespace'],
      labels['helm.toolkit.fluxcd.io/namespace'],
    ];
    return release ? compact(namespaces).map((namespace) => ({ release, namespace })) : [];
  });
  const searches = uniqBy(places, (place) => JSON.stringify(place)).flatMap((place) =>
    [SECRET, CONFIG_MAP].map(async (kind) => {
      const query = { namespace: place.namespace, labels: selectorOf(place.release), metadataOnly: true };
      return (await api.list(kind, query)).length > 0 ? { ...place, kind: kind.kind } : undefined;
    }),
  );
  return compact(await all(searches));
}

export function guardHelmRecords(records: readonly HelmRecord[]): Finding[] {
  return records.map(({ release, namespace, kind }) =>
    fault(
      'HelmRelease',
      `Helm still has a record of the release "${release}", so uninstalling that release would delete the stack.`,
      `Make Helm forget the release, which leaves all of its objects running: "${command`kubectl delete ${kind.toLowerCase()} --namespace ${namespace} --selector ${selectorOf(release)}`}". Then run this command again.`,
      { subject: 'ownership' },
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
