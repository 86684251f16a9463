import type { Fields } from '../base/data.js';
import { fault, type Finding, warning } from '../base/finding.js';
import { parseQuantity, QUANTITY } from '../kube/quantity.js';

export const WOULD_NOT_START = ' (the kubelet would not start)';
export const RESERVATIONS = ['kubeReserved', 'systemReserved'] as const;

export const isAmount = (text: string) => QUANTITY.test(text) && !text.startsWith('-');
export const amountOf = (text = '0') => (isAmount(text) ? parseQuantity(text) : 0n);

/**
 * A finding about a wrong setting. It is an error if it has a `fix`, and else a warning.
 * `subject` and `name` use the words of k8stopologyawareschedwg/deployer.
 */
export function wrongSetting(
  subject: string,
  name: string,
  expected: string,
  detected: string,
  fix?: Fields,
): Finding[] {
  const message = `${subject} ${name}: found ${detected || 'nothing'}, expected ${expected}.`;
  const more = { subject, setting: { name, expected, detected, fix } };
  return [
    fix
      ? fault('KubeletSetting', message, "Apply the node's fix.", more)
      : warning('KubeletSetting', message, '', more),
  ];
}

/** The fields to merge into the KubeletConfiguration to fix the findings. */
export function fragmentFor(findings: readonly Finding[]): Fields {
  return Object.fromEntries(findings.flatMap(({ setting }) => Object.entries(setting?.fix ?? {})));
}

/** An error for something that keeps a kubelet from starting, and has no fix that tasd could choose. */
export function wouldNotStart(subject: string, cause: string, hint: string): Finding {
  return fault('KubeletWouldNotStart', `The kubelet would not start, since ${cause}.`, hint, { subject });
}
