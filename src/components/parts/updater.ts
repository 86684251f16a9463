import { NAME_LABEL } from '../../engine/state/ownership.js';
import { HOSTNAME } from '../../kube/placement.js';
import { kubeletPaths } from '../../platform/distribution.js';
import type { UpdaterSettings } from '../../settings/component.js';
import type { Instance } from './descriptor.js';
import { WorkloadDraft } from './workload.js';

/** Confines a DaemonSet to its instance's nodes. Anti-affinity keeps two pods off a node that changes instance. */
function confine(
  { workload, pod }: WorkloadDraft,
  { component, suffix, nodes }: Instance<UpdaterSettings>,
): void {
  if (!nodes) return;
  const named = (operator: string, node: string) => ({ key: 'metadata.name', operator, values: [node] });
  const [term] =
    pod.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const nodeSelectorTerms =
    'except' in nodes
      ? [{ ...term, matchFields: nodes.except.map((node) => named('NotIn', node)) }]
      : nodes.only.map((node) => ({ matchFields: [named('In', node)] }));
  const apart = {
    topologyKey: HOSTNAME,
    labelSelector: { matchLabels: { [NAME_LABEL]: component.appName } },
  };
  pod.affinity = {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
    podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] },
  };
  if (!suffix) return;
  const name = (workload.metadata.name += `-${suffix}`);
  workload.spec.selector.matchLabels = { name };
  Object.assign(workload.spec.template.metadata?.labels ?? {}, { name });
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
  draft.addArgs(
    `${dash}sleep-interval=${syncPeriod === '0' ? '0s' : syncPeriod}`,
    `${dash}pods-fingerprint=${fingerprints}`,
    `-v=${verbose}`,
  );
  draft.workload.spec.updateStrategy = {
    ...draft.workload.spec.updateStrategy,
    rollingUpdate: { maxUnavailable: maxUnavailable.endsWith('%') ? maxUnavailable : Number(maxUnavailable) },
  };
  const socket = draft.pod.volumes?.find(({ name }) => name === 'host-podresources')?.hostPath;
  if (socket) socket.path = `${kubeletPaths(shared, facts.distribution).root}/pod-resources`;
  return draft;
}
