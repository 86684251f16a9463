import type { Component, ComponentWord } from '../config/components.js';
import type { Config } from '../config/config.js';
import { configFrom } from '../config/load.js';
import type { Recorder } from '../engine/recorder.js';
import { offlineFacts } from '../platform/facts.js';
import { buildStack, selectComponents } from '../stack/build.js';
import { type Extra, readExtras, scopeExtras } from '../stack/customise/extras.js';
import type { Options } from './session.js';

export interface StackOptions extends Options {
  /** The default is `all`. */
  readonly components?: readonly ComponentWord[];
}

/** What the user wants deployed, read and checked as far as that can be done without a cluster. */
export interface StackRequest {
  readonly config: Config;
  readonly named: readonly Component[];
  /** Those that are named, and the API, which all of them need. */
  readonly components: readonly Component[];
  readonly extras: readonly Extra[];
}

export async function readRequest(options: StackOptions, recorder: Recorder): Promise<StackRequest> {
  const config = configFrom(options.config);
  const named = selectComponents(options.components ?? [], config, 'deploy');
  const components = [...new Set<Component>(['api', ...named])];
  const extras = await readExtras(config, components, recorder.warn);
  return { config, named, components, extras };
}

/** Builds the stack for an empty cluster, so that a bad patch or extra is found before anything is sent. */
export function rehearse({ config, components, extras }: StackRequest): void {
  const facts = { ...offlineFacts(config), nodes: [], policies: [] };
  // One replica for each control-plane node may be several, which brings the objects for leader election.
  const scheduler = { ...config.scheduler, ...(config.scheduler.replicas < 0 ? { replicas: 2 } : {}) };
  buildStack(
    components,
    { config: { ...config, scheduler }, facts, warn: () => undefined },
    scopeExtras(extras, config),
  );
}
