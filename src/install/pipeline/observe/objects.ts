import { partition, unionBy } from 'es-toolkit';
import { all } from '../../../base/errors.js';
import type { Fact } from '../../../base/fact.js';
import { type Comparison, readComparison } from '../../../engine/plan/comparison.js';
import { byTier } from '../../../engine/plan/order.js';
import { readRemoval } from '../../../engine/plan/removal.js';
import { restoredFor } from '../../../engine/state/ownership.js';
import type { Waitable } from '../../../engine/waitable.js';
import type { Api } from '../../../kube/client/api.js';
import { ifAllowed } from '../../../kube/client/errors.js';
import { VOLUME_CLAIM } from '../../../kube/kinds.js';
import { COMPONENT_LABEL } from '../../../kube/labels.js';
import { keyOf, type KubeObject, refOf } from '../../../kube/objects.js';
import type { Run } from '../../../kube/recorder.js';
import { buildOffline } from '../../../stack/build.js';
import { type Component, COMPONENT_NAMES } from '../../../stack/components/registry.js';
import { DEFAULT_CONFIG } from '../../../stack/config/config.js';
import { splitConfig } from '../../../stack/config/spec.js';
import { findLeftovers, isInherited, PREDECESSOR, STACK_KINDS } from '../../../stack/predecessor.js';
import { findPart, isUntouched } from '../../revisions/chunks.js';
import { currentOf, type Part } from '../../revisions/format.js';
import { hasSecrets } from '../../revisions/masking.js';
import { digestOf } from '../../revisions/parts.js';
import type { History } from '../../revisions/store.js';
import { type ChangeRequest, policyOf, type Purpose } from '../request.js';
import { componentsIn, type Scope } from '../scope.js';

// Step 3 of observing: the live objects with their dry runs, and the stored parts that the run replaces.

/** Has an adoption prune the unwanted members that were restored from a backup. No later run would look for them. */
function withRestoredPruned(comparison: Comparison): Comparison {
  const [restored, foreign] = partition(
    comparison.foreign,
    ({ component, live }) => restoredFor(live) === component,
  );
  const unwanted = unionBy(comparison.unwanted, restored, ({ live }) => keyOf(live));
  return { ...comparison, foreign, unwanted: unwanted.sort((a, b) => byTier(b.live, a.live)) };
}

/** Compares the wanted objects with the cluster, and finds what else the components' inventories list. */
export async function readDeployed(
  run: Run,
  { options }: ChangeRequest,
  scope: Scope,
  waitables: readonly Waitable[],
  purpose: Purpose,
): Promise<Comparison> {
  const { named, implied, retiring } = scope;
  const adopted = options.deploy.adopt ? componentsIn(scope) : [];
  const comparison = await readComparison(run, {
    components: COMPONENT_NAMES.filter((name) => named.includes(name) || implied.includes(name)),
    looksAt: (member) => !implied.includes(member.component) || scope.includes(member),
    waitables,
    retiring,
    leftovers: (await all(adopted.map((name) => findLeftovers(run.api, name)))).flat(),
    policy: policyOf({ options }),
    preview: purpose !== 'apply',
  });
  return options.deploy.adopt ? withRestoredPruned(comparison) : comparison;
}

/** The components' objects under the default settings. */
export function usualObjects(components: readonly Component[]): KubeObject[] {
  const { spec } = splitConfig(DEFAULT_CONFIG);
  return components.flatMap((component) => buildOffline(spec, [component], () => undefined));
}

/** Finds everything that tasd owns of the components. It needs none of the settings that they were deployed with. */
export async function readRemovable(run: Run, { named, options }: ChangeRequest): Promise<Comparison> {
  const { adopt } = options.remove;
  const usual = usualObjects(named);
  // The predecessor gives its NFD objects other names than tasd does, so they are found only if asked for by name.
  const usualRefs = (name: string) => [
    ...usual.filter(({ metadata }) => metadata.labels?.[COMPONENT_LABEL] === name).map(refOf),
    ...(adopt || name === 'nfd' ? (PREDECESSOR[name] ?? []) : []),
  ];
  const found = await readRemoval(run, {
    components: named.map(({ name }) => name),
    known: COMPONENT_NAMES,
    usual: usualRefs,
    // A kept volume may be all that is left of a component, even of its inventory.
    kinds: [...STACK_KINDS, VOLUME_CLAIM],
    adopts: adopt ? isInherited : undefined,
  });
  // Do not report the predecessor's objects as absent, since most clusters never had them.
  const inherited = new Set(named.flatMap(({ name }) => PREDECESSOR[name] ?? []).map(keyOf));
  for (const object of usual) inherited.delete(keyOf(object));
  return { ...found, absent: found.absent.filter(({ ref }) => !inherited.has(keyOf(ref))) };
}

/** The parts of the current revision, by component. A missing or damaged part is undefined. */
export type StoredParts = ReadonlyMap<string, Part | undefined>;

/**
 * Reads the current revision's parts for the named components. A part is not fetched if its digest shows that it equals
 * the `declared` part. A part with Secrets is always fetched, since the digest leaves their values out.
 */
export async function readStoredParts(
  api: Api,
  history: Fact<History>,
  names: readonly string[],
  declared: ReadonlyMap<string, Part> = new Map(),
): Promise<Fact<StoredParts>> {
  if (!history.known) return history;
  const { revisions, chunks } = history.value;
  const read = async (name: string) => {
    const [ref, part] = [currentOf(revisions)?.parts[name], declared.get(name)];
    const isSame =
      part && !hasSecrets(part) && ref?.digest === digestOf(part) && isUntouched(chunks, name, ref);
    return [name, isSame ? part : ref && (await findPart(api, name, ref))] as const;
  };
  return ifAllowed(all(names.map(read)).then((parts) => new Map(parts)));
}
