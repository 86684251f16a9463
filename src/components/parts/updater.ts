import { isEmptyObject, omit } from 'es-toolkit';
import { canonical } from '../../base/data.js';
import { NAME_LABEL } from '../../engine/state/ownership.js';
import type { KubeObject } from '../../kube/objects.js';
import { HOSTNAME } from '../../kube/placement.js';
import type { Requirement } from '../../kube/types.js';
import { kubeletPaths } from '../../platform/distribution.js';
import type { UpdaterSettings } from '../../settings/component.js';
import type { Inputs, Instance } from './descriptor.js';
import { LEFT_ALONE, type LeftAlone, OTHER_NODES, POOL_LABEL, TARGET_POLICY, TARGET_SCOPE } from './pool.js';
import { WorkloadDraft } from './workload.js';

/** The `app.kubernetes.io/name` of every updater's pods. */
const UPDATER_APPS = ['resource-topology-exporter', 'tas-nfd-topology-updater'];

/** The volume with the kubelet's pod-resources socket. */
export const SOCKET_VOLUME = 'host-podresources';

type Term = { matchExpressions?: Requirement[]; matchFields?: Requirement[] };

/** The manifest's own term, narrowed to a pool's share of the nodes and then to an instance's. */
function termsOf(own: Term, { pool, nodes }: Instance<UpdaterSettings>): Term[] {
  const named = (operator: string, node: string) => ({ key: 'metadata.name', operator, values: [node] });
  const ofPool = pool?.outside?.map((more) => ({
    matchExpressions: [...(own.matchExpressions ?? []), ...more],
  }));
  if (!nodes) return ofPool ?? [own];
  if ('except' in nodes)
    return (ofPool ?? [own]).map((term) => ({
      ...term,
      matchFields: nodes.except.map((node) => named('NotIn', node)),
    }));
  return nodes.only.flatMap((node) =>
    (ofPool ?? [{}]).map((term) => ({ ...term, matchFields: [named('In', node)] })),
  );
}

/** Confines a DaemonSet to its instance's nodes. Anti-affinity keeps two pods off a node that changes instance or pool. */
function confine({ pod }: WorkloadDraft, instance: Instance<UpdaterSettings>): void {
  const { component, pool, nodes } = instance;
  if (!pool && !nodes) return;
  const [own = {}] =
    pod.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const others = pool
    ? {
        namespaceSelector: {},
        labelSelector: { matchExpressions: [{ key: NAME_LABEL, operator: 'In', values: UPDATER_APPS }] },
      }
    : { labelSelector: { matchLabels: { [NAME_LABEL]: component.appName } } };
  pod.affinity = {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: termsOf(own, instance) },
    },
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: HOSTNAME, ...others }],
    },
  };
}

/** Gives a DaemonSet a name, and a selector that matches the pods of no other. */
function distinguish(
  { workload: { metadata, spec } }: WorkloadDraft,
  { component, pool, suffix }: Instance<UpdaterSettings>,
): void {
  if (!pool && !suffix) return;
  metadata.name = [metadata.name, pool?.name, suffix].filter(Boolean).join('-');
  const matchLabels: Record<string, string> = pool
    ? { [POOL_LABEL]: pool.name, 'tasd/updater': [component.name, suffix].filter(Boolean).join('-') }
    : { name: metadata.name };
  const labels = omit(
    spec.template.metadata?.labels ?? {},
    pool ? Object.keys(spec.selector.matchLabels ?? {}) : [],
  );
  spec.template.metadata = { ...spec.template.metadata, labels: { ...labels, ...matchLabels } };
  spec.selector = { matchLabels };
  if (pool) metadata.labels = { [POOL_LABEL]: pool.name };
  if (pool?.outside) metadata.annotations = { [OTHER_NODES]: 'true' };
}

/** Lets the commands that judge nodes know the targets without the config, whichever tool applies the DaemonSet. */
export function withTargets(
  metadata: KubeObject['metadata'],
  { kubelet: { topologyManagerPolicy: policy, topologyManagerScope: scope } }: Inputs['shared'],
  leftAlone: LeftAlone,
): KubeObject['metadata'] {
  const annotations = {
    ...(policy && { [TARGET_POLICY]: policy }),
    ...(scope && { [TARGET_SCOPE]: scope }),
    ...(!isEmptyObject(leftAlone) && { [LEFT_ALONE]: canonical(leftAlone) }),
    ...metadata.annotations,
  };
  return isEmptyObject(annotations) ? metadata : { ...metadata, annotations };
}

/** The DaemonSet with the settings that all updaters share. `dash` begins the program's flags. */
export function draftUpdater(
  documents: readonly unknown[],
  instance: Instance<UpdaterSettings>,
  dash: string,
): WorkloadDraft {
  const { shared, facts } = instance;
  const { syncPeriod, fingerprints, verbose, maxUnavailable } = shared.updater;
  const draft = new WorkloadDraft(documents, instance);
  confine(draft, instance);
  distinguish(draft, instance);
  draft.workload.metadata = withTargets(draft.workload.metadata, shared, instance.leftAlone);
  draft.addArgs(
    `${dash}sleep-interval=${syncPeriod === '0' ? '0s' : syncPeriod}`,
    `${dash}pods-fingerprint=${fingerprints}`,
    `-v=${verbose}`,
  );
  draft.workload.spec.updateStrategy = {
    ...draft.workload.spec.updateStrategy,
    rollingUpdate: { maxUnavailable: maxUnavailable.endsWith('%') ? maxUnavailable : Number(maxUnavailable) },
  };
  const socket = draft.pod.volumes?.find(({ name }) => name === SOCKET_VOLUME)?.hostPath;
  if (socket) socket.path = `${kubeletPaths(shared, facts.distribution).root}/pod-resources`;
  return draft;
}
