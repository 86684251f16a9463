import { command } from '../../base/command.js';
import { fault, type Finding } from '../../base/finding.js';
import { sentence } from '../../base/text.js';
import { Api } from '../../kube/client/api.js';
import { hasCode } from '../../kube/client/errors.js';
import { admissionHint } from '../../kube/client/hints.js';
import { POD } from '../../kube/kinds.js';
import { describe, type KubeObject } from '../../kube/objects.js';
import type { Workload } from '../../kube/types.js';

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

/** Has the server try out one pod of a workload or Job. Returns its refusal, if that will last. */
export async function tryPod(api: Api, live: Workload): Promise<Finding | undefined> {
  const { metadata, spec } = live.spec.template;
  try {
    const path = await api.pathOf(POD, live.metadata.namespace);
    const body = { metadata: { ...metadata, generateName: `${live.metadata.name}-` }, spec };
    await api.send({
      method: 'POST',
      path,
      query: { dryRun: 'All' },
      action: 'try out a pod',
      body,
      attempts: 1,
    });
    return undefined;
  } catch (error) {
    // The quota plugin answers 500 where it demands a quota that is not there.
    const refused =
      hasCode(error, 400, 403, 422) || (hasCode(error, 500) && error.text.includes('insufficient quota'));
    const passing = !refused || /cannot create resource|status unknown for quota/.test(error.text);
    return passing ? undefined : refusedPods(live, error.text);
  }
}
