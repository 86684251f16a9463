import { command } from '../../base/command.js';
import { fault, type Finding } from '../../base/finding.js';
import { sentence } from '../../base/text.js';
import { admissionHint } from '../../kube/client/hints.js';
import { describe, type KubeObject } from '../../kube/objects.js';
import type { Workload } from '../../kube/types.js';
import { fitsEmptyQuota } from '../plan/quota.js';
import type { PodTrial } from './pod-trial.js';

const TRIAL_INTERVAL_MS = 2000;
const QUOTA_PATIENCE_MS = 15_000;

/** Admission's refusal of a workload's pods. */
export function refusedPods(workload: KubeObject, text: string): Finding {
  const namespace = workload.metadata.namespace ?? '';
  const message = `${describe(workload)} cannot create its pods: ${sentence(text.replace(/^pods "[^"]*" is forbidden: /, ''))}`;
  if (text.includes('PodSecurity')) {
    const level = command`kubectl label --overwrite namespace ${namespace} pod-security.kubernetes.io/enforce=privileged`;
    const hint = `Change what it names, choose another namespace, or let this one admit them: by a patch in tasd.yaml if tasd made it, else with "${level}".`;
    return fault('PodSecurity', message, hint);
  }
  if (text.includes('insufficient quota to match these scopes')) {
    const hint = `The server admits this priority class only under a ResourceQuota for it in ${namespace}. Give one as an extra, or set the component's priorityClassName to "" in tasd.yaml.`;
    return fault('Quota', message, hint);
  }
  if (!text.includes('quota')) return fault('PodsRefused', message, admissionHint(text));
  const hint = `Raise the ResourceQuota in ${namespace}, or change the component's resources in tasd.yaml.`;
  return fault('Quota', message, hint);
}

/**
 * Returns a check for a workload or a Job whose controller has reported that it could not create a pod. That report
 * may date from before a fix, so a trial of the pod decides whether the refusal lasts.
 *
 * A full quota is normal while the workload has all of its pods. It also goes on counting a pod for a moment after
 * that pod has gone. So a full quota counts only once the workload has waited for room for a while.
 */
export function lastingRefusalFinder(tryPod: (live: Workload) => Promise<PodTrial>) {
  let triedAt = -Infinity;
  let waitingSince: number | undefined;
  return async (live: Workload, waitsForRoom: boolean): Promise<Finding | undefined> => {
    const now = performance.now();
    waitingSince = waitsForRoom ? (waitingSince ?? now) : undefined;
    const waitedMs = now - (waitingSince ?? now);
    if (now - triedAt < TRIAL_INTERVAL_MS) return undefined;
    triedAt = now;
    const trial = await tryPod(live);
    // A webhook may only be starting.
    if (trial.verdict !== 'refused' || trial.text.includes('failed calling webhook')) return undefined;
    // An old pod makes way only once a new one has been ready for `minReadySeconds`.
    const patienceMs = QUOTA_PATIENCE_MS + (live.spec.minReadySeconds ?? 0) * 1000;
    const mayPass = fitsEmptyQuota(trial.text) && waitedMs < patienceMs;
    return mayPass ? undefined : refusedPods(live, trial.text);
  };
}
