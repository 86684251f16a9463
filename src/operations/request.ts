import type { Component, ComponentWord } from '../config/components.js';
import type { Config } from '../config/config.js';
import { configFrom } from '../config/load.js';
import type { Ledger } from '../engine/report.js';
import { type Extra, readExtras, scopeExtras } from '../stack/extras.js';
import { offlineFacts } from '../stack/facts.js';
import { buildStack, selectComponents } from '../stack/stack.js';
import type { Options } from './session.js';

export interface StackOptions extends Options {
  /** The default is `all`. */
  readonly components?: readonly ComponentWord[];
}

/** What the user wants deployed, read and checked as far as that can be done without a cluster. */
export interface StackRequest {
  readonly config: Config;
  readonly components: readonly Component[];
  readonly extras: readonly Extra[];
}

export async function readRequest(options: StackOptions, ledger: Ledger): Promise<StackRequest> {
  const config = configFrom(options.config);
  const components = selectComponents(options.components ?? [], config, 'deploy');
  const extras = await readExtras(config, components, ledger.warn);
  return { config, components, extras };
}

/** Builds the stack for an empty cluster, so that a bad patch or extra is found before anything is sent. */
export function rehearse({ config, components, extras }: StackRequest): void {
  const facts = { ...offlineFacts(config), nodes: [], policies: [] };
  buildStack(components, { config, facts, warn: () => undefined }, scopeExtras(extras, config));
}
