import { sumBy } from 'es-toolkit';
import { fault, type Finding, warning } from '../../base/finding.js';
import { count } from '../../base/text.js';
import { templateHashOf } from '../../engine/state/template-hash.js';
import { serves } from '../../kube/placement.js';
import { commandLineOf } from '../../kube/pods.js';
import type { Workload } from '../../kube/types.js';
import { DEFAULT_CONFIG } from '../../stack/config/config.js';
import type { Spec } from '../../stack/config/spec.js';
import { isTooManyWatches, longerPeriodFor } from '../../stack/updaters/load-limits.js';
import { flagOf, isUpdater } from '../../stack/updaters/recognise.js';
import { initHint } from '../../stack/updaters/unchecked-nodes.js';
import { type StackChange, updatersAfter } from '../pipeline/stack-change.js';

function watchesNodes({ spec }: Workload): boolean {
  return spec.template.spec.containers.flatMap(commandLineOf).includes('--refresh-node-resources');
}

/**
 * Checks the load on the API server, if the run starts or restarts updater pods. It refuses too many node watches,
 * unless the config sets `rte.refreshNodeResources`. It warns of too many scans at the default sync period.
 */
export function guardApiLoad(stackChange: StackChange, { rte }: Spec): Finding[] {
  const { changeSet, nodes } = stackChange;
  const starting = changeSet.changes.flatMap(({ manifest, live }) =>
    isUpdater(manifest) && !(isUpdater(live) && templateHashOf(live) === templateHashOf(manifest))
      ? manifest
      : [],
  );
  const podsOf = (updaters: readonly Workload[]) =>
    sumBy(updaters, (updater) => nodes.filter((node) => serves(updater, node)).length);
  const after = starting.length > 0 ? updatersAfter(stackChange) : [];
  const findings: Finding[] = [];
  const more = { subject: 'cluster size' };

  const watching = podsOf(after.filter(watchesNodes));
  if (
    rte.refreshNodeResources === undefined &&
    starting.some(watchesNodes) &&
    isTooManyWatches(watching, nodes.length)
  ) {
    const message = `Each of ${count(watching, 'RTE pod')} would watch all ${count(nodes.length, 'node')}, which can overload the API server.`;
    const hint = `Set rte.refreshNodeResources to false, and restart a node's RTE pod after a device plugin has started there. Or set it to true if your API servers can take the load. ${initHint()}`;
    findings.push(fault('TooManyWatches', message, hint, more));
  }

  const { syncPeriod } = DEFAULT_CONFIG.updater;
  const scanning = podsOf(after.filter((updater) => flagOf(updater, 'sleep-interval') === syncPeriod));
  const longer = longerPeriodFor(scanning);
  if (longer) {
    const message = `Each of ${count(scanning, 'updater pod')} will send several requests to the API server every ${syncPeriod}.`;
    findings.push(
      warning(
        'TooManyScans',
        message,
        `If that is too much for it, set updater.syncPeriod to ${longer}.`,
        more,
      ),
    );
  }
  return findings;
}
