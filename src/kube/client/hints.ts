import { command } from '../../base/command.js';
import type { Status } from './errors.js';

/** Admission refuses with the same 403 as a missing right does, and only its words tell them apart. */
const ADMISSION: [pattern: RegExp, hint: string][] = [
  [
    /denied (the )?request/,
    'An admission policy refused it. Meet the policy or get an exemption, then run again.',
  ],
  [
    /exceeded quota|insufficient quota/,
    'Raise the ResourceQuota that it names, or free some of it, then run again.',
  ],
  [
    /failed quota/,
    'The ResourceQuota that it names demands these requests or limits. Set them, or use another namespace.',
  ],
  [
    /violates PodSecurity/,
    'Change what it names, or use a namespace whose Pod Security level admits the pod.',
  ],
  [
    /(usage|ratio) per (Container|Pod|PersistentVolumeClaim)/,
    "Keep within the namespace's LimitRange, or use another namespace.",
  ],
  [
    /error looking up service account|no PriorityClass with name|RuntimeClass "[^"]*" not found/,
    'Create the object that it names, or give it as an extra.',
  ],
  [/is being terminated|definition is terminating/, 'Wait until it is gone, then run the command again.'],
  [
    /more than one PodDisruptionBudget/,
    'Change the selectors so that only one PodDisruptionBudget covers the pod.',
  ],
  [/failed calling webhook/, 'Repair or delete the admission webhook that it names, then run again.'],
];

export function isAdmission({ message = '' }: Status): boolean {
  return ADMISSION.some(([pattern]) => pattern.test(message));
}

/** What to do about a refusal, by the reason that the server gives. */
export function hintFor(code: number, { message = '' }: Status): string {
  const [, hint] = ADMISSION.find(([pattern]) => pattern.test(message)) ?? [];
  if (hint) return hint;
  if (code === 401) return 'Log in again, or check the credentials in the kubeconfig.';
  if (code === 403) {
    // The authorizer names the user. Anything else that "is forbidden" is a rule about the object.
    return /is forbidden: (?!.*\buser ")/is.test(message)
      ? 'An admission rule refused it. Meet the rule that it names, then run again.'
      : `Use a context that has this permission. "${command`tasd rbac COMMAND`}" prints all that a command needs.`;
  }
  if (code === 400 || code === 422 || message.includes('typed patch'))
    return 'Correct the object in the config, patch or extra file.';
  if (code === 404) return 'Check that the name is right and that the cluster serves this kind.';
  if (code === 409) return 'Someone changed it at the same moment. Run the command again.';
  if (code === 413) return 'Make the object smaller.';
  return 'Check the health of the API server, then run the command again.';
}
