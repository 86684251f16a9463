import { uniqBy } from 'es-toolkit';
import { command } from '../../base/command.js';
import { fault, type Finding, warning } from '../../base/finding.js';
import type { ChangeSet } from '../../engine/plan/change-set.js';
import { contains } from '../../engine/plan/order.js';
import { is, NAMESPACE } from '../../kube/kinds.js';
import { describe } from '../../kube/objects.js';
import type { Workload } from '../../kube/types.js';
import { isUpdater } from '../../stack/updaters/recognise.js';
import { wantedIn } from '../pipeline/stack-change.js';

const ENFORCE = 'pod-security.kubernetes.io/enforce';

function podSecurity({ changes }: ChangeSet, updater: Workload): Finding[] {
  const change = changes.find(({ manifest }) => is(manifest, NAMESPACE) && contains(manifest, updater));
  const namespace = change?.verb === 'borrow' ? change.live : change?.manifest;
  const level = namespace?.metadata.labels?.[ENFORCE] ?? 'privileged';
  if (!namespace || level === 'privileged') return [];
  const message = `${describe(namespace)} enforces the Pod Security level ${level}, which refuses the updater's host paths.`;
  const hint = `Label it ${ENFORCE}=privileged, or choose another namespace.`;
  return [fault('Placement', message, hint, { subject: 'Pod Security' })];
}

/** It does not stop a deploy, but the rollout cannot succeed. */
export function advisePodSecurity(changeSet: ChangeSet): Finding[] {
  const findings = wantedIn(changeSet)
    .filter(isUpdater)
    .flatMap((updater) => podSecurity(changeSet, updater));
  return uniqBy(findings, ({ message }) => message);
}

/** For a scheduler that is deployed to a cluster in which no updater runs. */
export const noUpdater = (): Finding =>
  warning(
    'NoUpdater',
    'No updater runs, so the scheduler has nothing to go by and lets any pod onto any node.',
    `Run "${command`tasd deploy rte --wait`}", with the config that you use.`,
  );
