import { command } from '../../base/command.js';
import { fault, type Finding } from '../../base/finding.js';
import { sentence } from '../../base/text.js';
import type { Api } from '../../kube/client/api.js';
import { admissionHint } from '../../kube/client/hints.js';
import { describe, type KubeObject } from '../../kube/objects.js';
import type { Workload } from '../../kube/types.js';
import { tryPod } from './pod-trial.js';

export const PROBE_INTERVAL_MS = 2000;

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

/** Admission's refusal of a workload's or a Job's pods, if that will last. A webhook may only be starting. */
export async function lastingRefusal(api: Api, live: Workload): Promise<Finding | undefined> {
  const trial = await tryPod(api, live);
  return trial.verdict === 'refused' && !trial.text.includes('failed calling webhook')
    ? refusedPods(live, trial.text)
    : undefined;
}
