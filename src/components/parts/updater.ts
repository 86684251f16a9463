import type { Updater } from '../../config/components.js';
import { kubeletPaths } from '../../platform/distribution.js';
import { type Inputs, WorkloadDraft } from './workload.js';

/** The DaemonSet with the settings that both updaters share. NFD writes its flags with one dash. */
export function draftUpdater(documents: readonly unknown[], updater: Updater, inputs: Inputs): WorkloadDraft {
  const { config, facts } = inputs;
  const { syncPeriod, fingerprints, verbose, maxUnavailable } = config.updater;
  const draft = new WorkloadDraft(documents, updater, inputs);
  const dash = updater === 'rte' ? '--' : '-';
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
  if (socket) socket.path = `${kubeletPaths(config, facts.distribution).root}/pod-resources`;
  return draft;
}
