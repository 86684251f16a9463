import { compact } from 'es-toolkit';
import { fault, type Finding, warning } from '../../base/finding.js';
import { describe, keyOf } from '../../kube/objects.js';
import { formatSelector, type Placement, selects, serves } from '../../kube/placement.js';
import type { Workload } from '../../kube/types.js';
import { placementSettings, poolOf, takesOtherNodes } from '../../stack/components/parts/pool.js';
import { hasSelector } from '../../stack/config/pools.js';
import type { Spec } from '../../stack/config/spec.js';
import { isOfStack } from '../../stack/updaters/installed-pools.js';
import {
  isKnownSelector,
  poolServedBy,
  poolsLeftAloneIn,
  type RecordedPool,
} from '../../stack/updaters/pool-record.js';
import { isUpdater } from '../../stack/updaters/recognise.js';
import { adviseArchitectures } from '../../stack/updaters/unchecked-nodes.js';
import { type StackChange, wantedIn } from '../pipeline/stack-change.js';

const selectorOf = ({ spec }: Workload) => spec.template.spec.nodeSelector ?? {};

const allowHint = (pool?: string) =>
  `If the nodes come later, ${pool ? `set pools.${pool}.allowEmpty or ` : ''}pass --allow-empty.`;

/**
 * Checks for updaters and pools that match no node. An autoscaler may scale a pool to zero, so an empty pool is an
 * error only if this run causes it, as with a new selector. The run is then refused before it writes. Otherwise a rerun
 * would find the mistyped selector installed, and accept it.
 */
export function guardEmptyPools(
  { changeSet, nodes, updaters, missingUpdaters }: StackChange,
  spec: Spec,
  {
    waits,
    restores,
    recorded = [],
  }: { waits: boolean; restores: boolean; recorded?: readonly RecordedPool[] },
): Finding[] {
  const runsSomewhere = (updater: Workload) => nodes.some((node) => serves(updater, node));
  const installed = compact([...updaters.filter(isOfStack), ...missingUpdaters.map((each) => each.recorded)]);
  const known = [...recorded, ...installed.map((each) => poolServedBy(each))];
  const mayBeEmpty = (pool = '') => spec.pools[pool]?.allowEmpty;
  const seemsMistyped = (nodeSelector: Placement['nodeSelector']) =>
    hasSelector({ nodeSelector }) &&
    !restores &&
    !isKnownSelector(known, { nodeSelector }) &&
    !nodes.some((node) => selects({ nodeSelector }, node));

  const wanted = wantedIn(changeSet);
  const ofUpdaters = wanted
    .filter(isUpdater)
    .filter((updater) => !mayBeEmpty(poolOf(updater)) && !runsSomewhere(updater))
    // The pool for all other nodes may well be empty. It is refused only if it inherits a mistyped selector.
    .filter((updater) => !takesOtherNodes(updater) || seemsMistyped(selectorOf(updater)))
    .flatMap((updater) => {
      const [pool, nodeSelector] = [poolOf(updater), selectorOf(updater)];
      const stops = updaters.some((live) => keyOf(live) === keyOf(updater) && runsSomewhere(live));
      if (!stops && (restores || isKnownSelector(known, { nodeSelector }))) return [];

      const selector = formatSelector({ matchLabels: nodeSelector }) || 'none';
      const effect = stops ? ' That would stop every pod of the running updater.' : '';
      const message = `${describe(updater)} matches no node (node selector: ${selector}).${effect}`;
      const [unsupported] = adviseArchitectures(updater, nodes, []);
      const hint = unsupported
        ? `${unsupported.message} ${unsupported.hint}`
        : `Check ${placementSettings(updater)}. ${allowHint(pool)}`;
      // With no selector there is nothing to mistype, and the cluster may simply have no nodes yet.
      const report = stops || waits || hasSelector({ nodeSelector }) ? fault : warning;
      return report('NoMatchingNodes', message, hint, { subject: 'placement' });
    });
  const ofLeftAlone = poolsLeftAloneIn(wanted)
    .filter(({ name, placement }) => !mayBeEmpty(name) && seemsMistyped(placement.nodeSelector))
    .map(({ name, placement }) => {
      const message = `The pool ${name} matches no node (node selector: ${formatSelector({ matchLabels: placement.nodeSelector })}). So tasd would not leave its nodes alone.`;
      const hint = `Check pools.${name}.nodeSelector. ${allowHint(name)}`;
      return fault('NoMatchingNodes', message, hint, { subject: 'placement' });
    });
  return [...ofUpdaters, ...ofLeftAlone];
}
