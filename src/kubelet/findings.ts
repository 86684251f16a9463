import { parseQuantity, QUANTITY } from '../kube/quantity.js';

/** One thing to say about a kubelet. `component` and `setting` are the predecessor's words. */
export interface KubeletFinding {
  readonly severity: 'error' | 'warning';
  readonly component: string;
  readonly setting: string;
  readonly expected: string;
  readonly detected: string;
  /** The fields that put it right. */
  readonly fix?: Readonly<Record<string, unknown>>;
}

type Words = [component: string, setting: string, expected: string, detected: string];

export const FATAL = ' (the kubelet would not start)';
export const RESERVATIONS = ['kubeReserved', 'systemReserved'] as const;

export const isAmount = (text: string) => QUANTITY.test(text) && !text.startsWith('-');
export const amountOf = (text = '0') => (isAmount(text) ? parseQuantity(text) : 0n);

export function error(
  ...[component, setting, expected, detected, fix]: [...Words, fix: KubeletFinding['fix']]
): KubeletFinding[] {
  return [{ severity: 'error', component, setting, expected, detected, fix }];
}

export function warning(...[component, setting, expected, detected]: Words): KubeletFinding[] {
  return [{ severity: 'warning', component, setting, expected, detected }];
}

export function errorsIn(findings: readonly KubeletFinding[]): KubeletFinding[] {
  return findings.filter(({ severity }) => severity === 'error');
}

/** The fields to merge into the KubeletConfiguration so that it passes. */
export function fragmentFor(findings: readonly KubeletFinding[]): Record<string, unknown> {
  return Object.fromEntries(errorsIn(findings).flatMap(({ fix = {} }) => Object.entries(fix)));
}

export function describeFinding({
  component,
  setting,
  expected,
  detected,
}: Omit<KubeletFinding, 'severity'>): string {
  return `${component} ${setting}: found ${detected || 'nothing'}, expected ${expected}.`;
}
