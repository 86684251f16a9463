import { all, type Problem } from '../../base/problem.js';
import { nameSome } from '../../base/text.js';
import { TOPOLOGY_CRD } from '../../components/api.js';
import { readSchedulerSettings } from '../../components/parts/scheduler-configuration.js';
import type { Removal, Run } from '../../engine/model.js';
import { describeOwner } from '../../engine/state/ownership.js';
import { valueAt } from '../../input/documents.js';
import { when } from '../../kube/client/errors.js';
import { CONFIG_MAP, CRON_JOB, DAEMON_SET, DEPLOYMENT, is, POD, STATEFUL_SET } from '../../kube/kinds.js';
import { controllerOf, describe, isTerminating, keyOf, type KubeObject } from '../../kube/objects.js';
import { listMatching, listSchedulers, listUpdaters } from '../updaters/recognise.js';
import { reasonToKeep } from './contents.js';

/** Why the CRD must not go: an updater or a scheduler that stays uses it, or it holds objects of someone else's. */
export async function crdInUse(run: Run, { targets }: Removal): Promise<Problem | undefined> {
  const definition = targets.find(({ live }) => keyOf(live) === keyOf(TOPOLOGY_CRD))?.live;
  if (!definition || isTerminating(definition)) return undefined;
  const leaving = new Set(targets.map(({ live }) => live.metadata.uid ?? ''));
  const [updaters, schedulers, contents] = await all([
    listUpdaters(run.api),
    listSchedulers(run.api),
    reasonToKeep(run, definition, leaving),
  ]);
  const users = [...updaters, ...schedulers.map(({ deployment }) => deployment)].filter(
    (user) => !leaving.has(user.metadata.uid ?? '') && !isTerminating(user),
  );
  const cause =
    users.length > 0
      ? `it is in use by ${users.map((user) => `${describe(user)} (of ${describeOwner(user)})`).join(' and ')}`
      : contents;
  if (!cause) return undefined;
  return {
    reason: 'InUse',
    message: `${describe(definition)} cannot be removed: ${cause}.`,
    hint: 'Remove those first, or pass --force to delete it and every object of its kind.',
  };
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
    ...[DEPLOYMENT, STATEFUL_SET, DAEMON_SET, CRON_JOB].map((kind) =>
      listMatching(api, kind, namesIt).catch(when([403], [])),
    ),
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
