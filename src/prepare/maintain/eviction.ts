import { ApiError, hasCode } from '../../kube/client/errors.js';
import { hintFor } from '../../kube/client/hints.js';
import type { Writer } from '../../kube/client/writer.js';
import type { Node, Pod } from '../../kube/types.js';
import { toEvict } from './warrants.js';

/** Why a pod's eviction was refused for the time being, and what to do if the refusals go on. */
export interface Blocked {
  readonly cause: string;
  readonly hint: string;
}

export function podName({ metadata }: Pod): string {
  return `${metadata.namespace ?? ''}/${metadata.name}`;
}

function blockedBy(pod: Pod, error: ApiError): Blocked {
  const budget = error.causes.find(({ reason }) => reason === 'DisruptionBudget');
  const cause = `${podName(pod)} is blocked: ${budget?.message ?? error.text}`;
  if (budget)
    return { cause, hint: 'Add healthy replicas or relax that budget, then run the command again.' };
  return /denied (the )?request/.test(error.text)
    ? {
        cause,
        hint: 'An admission webhook holds the eviction back. Let its owner move the pod, or raise --drain-timeout.',
      }
    : { cause, hint: hintFor(error.code, error.status) };
}

/**
 * Asks once for a pod's eviction, with its UID as a precondition.
 * A refusal that may be temporary is returned and not thrown, so that it holds up no other pod.
 */
export async function evict(
  api: Writer,
  pod: Pod,
  node: Node,
  gracePeriodSeconds: number | undefined,
): Promise<Blocked | undefined> {
  try {
    await api.evict(toEvict(pod, node), gracePeriodSeconds);
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const replaced = error.text.includes('recondition failed');
    if (error.code === 404 || replaced || error.hasCause('NamespaceTerminating')) return undefined;
    const mayPass =
      hasCode(error, 409, 429, 500, 502, 503, 504) &&
      !error.text.includes('more than one PodDisruptionBudget');
    if (!mayPass) throw error;
    return blockedBy(pod, error);
  }
}
