import type { KubeObject } from '../kube/objects.js';
import { scopeExtras } from '../stack/extras.js';
import { ASSUMED_PLATFORM, offlineFacts } from '../stack/facts.js';
import { buildStack } from '../stack/stack.js';
import { readRequest, type StackOptions } from './request.js';
import { ledgerFor } from './session.js';

/** The objects that a deploy would apply, in apply order. It needs no cluster. */
export async function render(options: StackOptions = {}): Promise<KubeObject[]> {
  const ledger = ledgerFor(options);
  const { config, components, extras } = await readRequest(options, ledger);
  const facts = offlineFacts(config);
  if (
    !config.cluster.platform &&
    components.some((component) => component === 'scheduler' || component === 'nfd')
  ) {
    ledger.warn(ASSUMED_PLATFORM);
  }
  return buildStack(components, { config, facts, warn: ledger.warn }, scopeExtras(extras, config)).map(
    ({ object }) => object,
  );
}
