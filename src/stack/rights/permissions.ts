import { COMPONENT_NAMES, UPDATERS } from '../components/registry.js';
import type { RunOptions, Spec } from '../config/spec.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { movedWorkloads } from '../../engine/plan/moves.js';
import { need, type Need } from '../../engine/plan/permissions.js';
import { rightsInUse } from '../../engine/plan/rights.js';
import { inventoryObject } from '../../engine/state/inventory.js';
import { lockRef } from '../../engine/state/lock.js';
import { HOME } from '../../engine/state/ownership.js';
import { isForbidden } from '../../kube/client/errors.js';
import {
  CONFIG_MAP,
  DAEMON_SET,
  DEPLOYMENT,
  is,
  isWorkload,
  MACHINE_CONFIG,
  MACHINE_CONFIG_POOL,
  NODE,
  POD,
  PRIORITY_CLASS,
  SECRET,
  TOPOLOGY,
} from '../../kube/kinds.js';
import { keyOf, type KubeObject } from '../../kube/objects.js';
import { cacheIsOn } from '../settings/scheduler.js';
import { isScheduler } from '../schedulers/cache.js';
import { routingWrites } from '../../install/schedulers/routing-steps.js';
import { TOPOLOGY_CRD } from '../topology-crd.js';
import { isUpdater } from '../updaters/recognise.js';

const LOCK_NEEDS = [need('get create patch delete', lockRef())];

/** The revisions are numbered, so no list of names can narrow these. */
export function historyNeeds(verbs = 'get list create patch delete'): Need[] {
  return [CONFIG_MAP, SECRET].map((kind) => need(verbs, { ...kind, namespace: HOME }));
}

/** A scheduler is known by the config that it mounts, wherever it runs. */
export const SCHEDULER_NEEDS = [need('list', DEPLOYMENT), need('get', CONFIG_MAP)];
export const KUBELET_NEEDS = [need('get', NODE, 'proxy')];

export const MAINTAIN_NEEDS = [
  need('get create patch delete', lockRef('tasd-maintain')),
  need('get list patch', NODE),
  ...KUBELET_NEEDS,
  need('list delete', POD),
  need('create', POD, 'eviction'),
  need('get list', DAEMON_SET),
  need('get list patch', DEPLOYMENT),
  need('get', CONFIG_MAP),
  need('get list', TOPOLOGY),
];

/** `namespace` is that of the probes. */
export function verifyNeeds(namespace: string): Need[] {
  return [
    ...LOCK_NEEDS,
    need('create list delete', PRIORITY_CLASS),
    need('create get list delete', { ...POD, namespace }),
    need('get list', TOPOLOGY),
    need('list', NODE),
    need('list', DAEMON_SET),
    ...SCHEDULER_NEEDS,
  ];
}

/** What a deploy reads.  */
export function readNeeds(
  inventories: readonly string[],
  objects: readonly KubeObject[],
  spec: Spec,
): Need[] {
  const [hasUpdater, caches] = [
    objects.some(isUpdater),
    objects.some(isScheduler) && cacheIsOn(spec.scheduler),
  ];
  const subjects = [...inventories.map(inventoryObject), ...objects];
  return [
    ...subjects.map((subject) => need('get', subject)),
    ...(hasUpdater || caches ? [need('list', NODE), need('list', DAEMON_SET)] : []),
    ...(caches ? [need('list', TOPOLOGY)] : []),
    ...(spec.updater.fingerprints ? [] : SCHEDULER_NEEDS),
    ...(objects.some((object) => is(object, MACHINE_CONFIG)) ? [need('list', MACHINE_CONFIG_POOL)] : []),
  ];
}

/** What a deploy needs besides. Without a change set, as when its reads were forbidden, that is all it might. */
export function deployNeeds(
  options: RunOptions,
  inventories: readonly string[],
  objects: readonly KubeObject[],
  changeSet: ChangeSet | undefined,
): Need[] {
  const { canary } = options.deploy;
  const atomic = options.deploy.atomic || (!!changeSet && movedWorkloads(changeSet).length > 0);
  const { changes = [], refused, prune } = changeSet ?? {};
  const targets = prune?.targets.map(({ live }) => live) ?? [];
  const unread =
    refused?.filter(({ error }) => isForbidden(error)).map(({ waitable }) => waitable.object) ?? objects;
  const outwaits = changeSet && rightsInUse(changeSet).workloads.length + routingWrites(changeSet).length > 0;
  const verbs = {
    create: atomic ? 'create patch delete' : 'create patch',
    update: 'patch',
    adopt: 'patch',
    recreate: 'create patch delete',
    none: 'get',
    borrow: 'get',
    finished: 'get',
  };
  const waits = [
    ...objects
      .filter(isWorkload)
      .map(({ metadata }) =>
        need(canary ? 'list delete' : 'list', { ...POD, namespace: metadata.namespace }),
      ),
    ...(objects.some(isUpdater) ? [need('list', TOPOLOGY)] : []),
  ];
  return [
    ...LOCK_NEEDS,
    ...historyNeeds(),
    ...[...inventories.map(inventoryObject), ...unread].map((object) => need('create patch', object)),
    ...changes.map(({ verb, manifest }) => need(verbs[verb], manifest)),
    ...targets.map((live) => need('delete', live)),
    ...(options.wait.enabled || atomic || canary !== undefined || outwaits ? waits : []),
  ];
}

/** What a removal of these objects, and of these components' inventories, needs. */
export function removalNeeds(
  { remove, orphan }: RunOptions,
  ending: readonly string[],
  objects: readonly KubeObject[],
): Need[] {
  const sweeps = !remove.keepTopology && UPDATERS.some(({ name }) => ending.includes(name));
  const records = [
    ...LOCK_NEEDS,
    ...historyNeeds(),
    ...COMPONENT_NAMES.map((name) => need('get', inventoryObject(name))),
    ...ending.map((name) => need('delete', inventoryObject(name))),
  ];
  if (orphan) return [...records, ...objects.map((object) => need('get patch', object))];
  return [
    ...records,
    ...objects.map((object) => need('get delete', object)),
    ...objects
      .filter(isWorkload)
      .map(({ metadata }) => need('list', { ...POD, namespace: metadata.namespace })),
    ...(sweeps ? [need('list delete', TOPOLOGY), need('list', DAEMON_SET), need('list', NODE)] : []),
    ...(objects.some((object) => keyOf(object) === keyOf(TOPOLOGY_CRD))
      ? [need('list', TOPOLOGY), need('list', DAEMON_SET), ...SCHEDULER_NEEDS]
      : []),
  ];
}

export function measureNeeds(namespace: string): Need[] {
  return [...LOCK_NEEDS, need('create get list delete', { ...POD, namespace }), need('list', DAEMON_SET)];
}
