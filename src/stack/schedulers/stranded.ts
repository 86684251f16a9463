import { all } from '../../base/errors.js';
import { type Finding, warning } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import { writes } from '../../engine/plan/change.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import type { Run } from '../../engine/recorder.js';
import { valueAt } from '../../input/documents.js';
import { when } from '../../kube/client/errors.js';
import { CONFIG_MAP, CRON_JOB, is, POD, WORKLOADS } from '../../kube/kinds.js';
import { controllerOf, describe, type KubeObject } from '../../kube/objects.js';
import { readSchedulerSettings } from './settings.js';

function profileIn(objects: readonly { component: string; object?: KubeObject }[]): string | undefined {
  const configMaps = objects.flatMap(({ component, object }) =>
    component === 'scheduler' && object && is(object, CONFIG_MAP) ? object : [],
  );
  return configMaps.map((each) => readSchedulerSettings(each)?.profile).find(Boolean);
}

/** A warning about the workloads that name a scheduler which the run removes or renames. */
export async function strandedBy(
  { api }: Run,
  { changes, prune }: Pick<ChangeSet, 'changes' | 'prune'>,
): Promise<Finding[]> {
  const written = changes.filter(writes).map(({ waitable, live }) => ({ ...waitable, live }));
  const profile = profileIn(
    [...written, ...prune.targets].map(({ component, live }) => ({ component, object: live })),
  );
  if (!profile || profile === profileIn(changes.map(({ waitable }) => waitable))) return [];
  const namesIt = ({ spec }: KubeObject) =>
    valueAt(valueAt(spec, ['jobTemplate', 'spec']) ?? spec, ['template', 'spec', 'schedulerName']) ===
    profile;
  const [pods, ...lists] = await all([
    api
      .list(POD, {
        fields: `spec.schedulerName=${profile},status.phase!=Succeeded,status.phase!=Failed`,
        metadataOnly: true,
        slim: (pod) => ({ ...pod, metadata: { ...pod.metadata, managedFields: undefined } }),
      })
      .catch(when([403], [])),
    ...[...WORKLOADS, CRON_JOB].map((kind) => api.list(kind, { matching: namesIt }).catch(when([403], []))),
  ]);
  const others = pods.flatMap((pod) => {
    const owner = controllerOf(pod);
    return owner?.apiVersion === 'apps/v1'
      ? []
      : [describe(owner ? { ...owner, namespace: pod.metadata.namespace } : pod)];
  });
  const users = [...new Set([...lists.flat().map(describe), ...others])];
  const message = `These still name the scheduler "${profile}", so their new pods will stay Pending: ${nameSome(users)}.`;
  return users.length > 0 ? [warning('Stranded', message, 'Change their schedulerName.')] : [];
}
