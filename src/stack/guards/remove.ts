import { all } from '../../base/errors.js';
import { fault, type Finding } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import type { Removal } from '../../engine/plan/change-set.js';
import type { FoundRemoval } from '../../engine/plan/removal.js';
import type { Run } from '../../engine/recorder.js';
import { claimantOf, describeOwner } from '../../engine/state/ownership.js';
import { valueAt } from '../../input/documents.js';
import { when } from '../../kube/client/errors.js';
import { CONFIG_MAP, CRON_JOB, is, isWorkload, POD, WORKLOADS } from '../../kube/kinds.js';
import { controllerOf, describe, isTerminating, keyOf, type KubeObject } from '../../kube/objects.js';
import { isInherited } from '../predecessor.js';
import { listSchedulers } from '../schedulers/recognise.js';
import { readSchedulerSettings } from '../schedulers/settings.js';
import { TOPOLOGY_CRD } from '../topology-crd.js';
import { listUpdaters } from '../updaters/recognise.js';
import { reasonToKeep } from './contents.js';

/** Why the CRD must not go: an updater or a scheduler that stays uses it, or it holds objects of someone else's. */
export async function crdInUse(run: Run, { targets }: Removal): Promise<Finding | undefined> {
  const crd = targets.find(({ live }) => keyOf(live) === keyOf(TOPOLOGY_CRD))?.live;
  if (!crd || isTerminating(crd)) return undefined;
  const leaving = new Set(targets.map(({ live }) => live.metadata.uid ?? ''));
  const [updaters, schedulers, contents] = await all([
    listUpdaters(run.api),
    listSchedulers(run.api),
    reasonToKeep(run.api, crd, leaving),
  ]);
  const users = [...updaters, ...schedulers.map(({ deployment }) => deployment)].filter(
    (user) => !leaving.has(user.metadata.uid ?? '') && !isTerminating(user),
  );
  const cause =
    users.length > 0
      ? `it is in use by ${users.map((user) => `${describe(user)} (of ${describeOwner(user)})`).join(' and ')}`
      : contents;
  if (!cause) return undefined;
  const hint = 'Remove those first, or pass --force to delete it and every object of its kind.';
  return fault('InUse', `${describe(crd)} cannot be removed: ${cause}.`, hint, { liftedBy: '--force' });
}

/** One finding for each workload of an earlier install, which a removal without --adopt leaves running. */
export function earlierInstall({ foreign }: FoundRemoval): Finding[] {
  return foreign
    .filter(({ live }) => isWorkload(live) && isInherited(live) && !claimantOf(live))
    .map(({ live }) => `${describe(live)} comes from an install that tasd did not make.`)
    .map((message) =>
      fault('NotOwned', message, 'Pass --adopt to remove that install.', { liftedBy: '--adopt' }),
    );
}

/** A warning about the workloads whose pods would stay Pending without the scheduler. */
export async function schedulerStillNamed({ api }: Run, { targets }: Removal): Promise<string | undefined> {
  const configMaps = targets.filter(
    ({ component, live }) => component === 'scheduler' && is(live, CONFIG_MAP),
  );
  const profile = configMaps.map(({ live }) => readSchedulerSettings(live)?.profile).find(Boolean);
  if (!profile) return undefined;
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
  return users.length > 0
    ? `These still name the scheduler "${profile}", so their new pods will stay Pending: ${nameSome(users)}.`
    : undefined;
}
