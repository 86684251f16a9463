// The options that several commands take, and their schemas. A schema's message is the hint that the user sees.

import * as z from 'zod/mini';
import { isFields } from '../../base/data.js';
import type { Fact } from '../../base/fact.js';
import type { KubeConfigSource } from '../../kube/auth/kubeconfig.js';
import type { Connection } from '../../kube/client/connection.js';
import { parseSelector } from '../../kube/placement.js';
import type { RunEvent } from '../../kube/recorder.js';
import type { ConfigInput } from '../config/config.js';
import { isConfigInput, Layers } from '../config/load.js';
import type { ComponentWord } from '../selection.js';
import { GIVE_A_VALUE, text } from '../settings/values.js';
import type { FleetRun } from './fleet-run.js';

/** The options that every library function takes. */
export interface Options {
  /** Settings as in tasd.yaml. */
  readonly config?: ConfigInput;
  /** Stops the function cleanly. It then returns a report with the error `Interrupted`. */
  readonly signal?: AbortSignal;
  readonly onEvent?: (event: RunEvent) => void;
  /** Where KUBECONFIG and the proxy variables are read. The default is `process.env`. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  /** A KubeConfig of @kubernetes/client-node, in place of a kubeconfig file. */
  readonly kubeConfig?: KubeConfigSource;
  /** @internal `onFleet` and the command line set this for the run on each cluster of a fleet. */
  readonly inFleet?: FleetContext;
}

/** What the run on one cluster gets from its fleet. */
export interface FleetContext {
  /** The cluster's plan and its run share this connection, and the fleet closes it. An offline run has none. */
  readonly connection?: Connection;
  /** The run on the fleet that this run is part of, or that it undoes. */
  readonly fleetRun?: Fact<FleetRun>;
}

/** The options of the library functions that build the stack's objects. */
export interface StackOptions extends Options {
  /** The components to work on. The default is `all`. */
  readonly components?: readonly ComponentWord[];
  /** Start from the installed config, not from the defaults. If it cannot be read, a Failure is thrown. */
  readonly reuseConfig?: boolean;
  /** Limits the run to the pools with these names. */
  readonly pools?: readonly string[];
}

function satisfying<T>(test: (value: unknown) => boolean, fix: string) {
  return z.optional(z.custom<T>(test, fix));
}

export function callback<T>() {
  return satisfying<T>((value) => typeof value === 'function', 'Give a function.');
}

export function listOf<Item extends z.ZodMiniType>(item: Item) {
  return z.readonly(z.array(item, 'Give a list.').check(z.minLength(1, GIVE_A_VALUE)));
}

export function atLeast(least: number) {
  return z.int('Give a whole number.').check(z.gte(least, `Give ${least} or more.`));
}

export const onOff = z.optional(z.boolean('Give true or false.'));
export const word = z.optional(text);
export const names = z.optional(listOf(text));
export const paths = z.optional(z.union([text, listOf(text)], 'Give a path, or a list of paths.'));
export const selector = satisfying<string>(
  (value) => typeof value === 'string' && !!parseSelector(value),
  'Write a label selector, like pool=numa, "zone in (a,b)" or !gpu.',
);
// selectComponents refuses a word that names no component.
export const components = names as z.ZodMiniType<readonly ComponentWord[] | undefined>;

export const SHARED = {
  config: satisfying<ConfigInput>(isConfigInput, 'Give a plain object with the settings of tasd.yaml.'),
  signal: satisfying<AbortSignal>((value) => value instanceof AbortSignal, 'Give an AbortSignal.'),
  onEvent: callback<Options['onEvent']>(),
  env: satisfying<Options['env']>(
    (value) => isFields(value) && Object.values(value).every((each = '') => typeof each === 'string'),
    'Give an object with text for each variable.',
  ),
  kubeConfig: satisfying<KubeConfigSource>(
    (value) => isFields(value) && typeof value.exportConfig === 'function',
    'Give a KubeConfig of @kubernetes/client-node. For a file, set config.cluster.kubeconfig.',
  ),
  // Only a member of a fleet has `layers`, so a program cannot give this option by mistake.
  inFleet: satisfying<FleetContext>(
    (value) => isFields(value) && value.layers instanceof Layers,
    'Leave it out, and call onFleet.',
  ),
};
export const CONSENTS = { deleteData: onOff, allowStranded: onOff, takeOwnership: onOff };
export const STACK = { ...SHARED, components, pools: names, reuseConfig: onOff };
export const NODES = { ...SHARED, nodes: names, selector, pools: names };
