import { readSelection, readStackRequest, type StackChoice } from '../install/stack-request.js';
import { type Link, type Request, requestOf, type StackRequest } from '../stack/command/request.js';
import type { Config } from '../stack/config/config.js';
import { checkConsistency } from '../stack/config/consistency.js';
import { type Layers, layersOf, mergeLayers } from '../stack/config/load.js';
import type { Options, PlanOptions, StackOptions } from './options.js';

/** The key under which the command line and a fleet add to the options. As a symbol, it is no option. */
export const PREPARED = Symbol('prepared');

export interface Prepared {
  readonly [PREPARED]?: {
    /** These take the place of `config`. They know the file or flag of each setting, so that an error can name it. */
    readonly layers?: Layers;
    /** Names an option in an error as the user gave it, such as --pool for `pools`. */
    readonly spell?: (option: string) => string;
    /** For the run on one cluster of a fleet. */
    readonly member?: Pick<Link, 'connection' | 'fleetRun'>;
    /** Told which components the run is about, before it starts. */
    readonly onRequest?: (request: StackRequest) => void;
  };
}

type Purpose = Pick<StackChoice, 'checksOnly' | 'masksSecrets' | 'keepsVersions'>;

export function layersFor(options: Options & Prepared): Layers {
  return options[PREPARED]?.layers ?? layersOf(options.config);
}

export function configFor(options: Options & Prepared): Config {
  return checkConsistency(mergeLayers(layersFor(options)));
}

function linkFor(options: Options & Prepared): Link {
  const { connection, fleetRun } = options[PREPARED]?.member ?? {};
  return { ...options, connection, fleetRun };
}

function choiceFor({ components = [], pools, reuseConfig, resetConfig }: PlanOptions): StackChoice {
  return { words: components, pools, reuseConfig, resetConfig };
}

/** For an operation that builds no objects. */
export function requestFor(options: Options & Prepared): Request {
  return requestOf(configFor(options), linkFor(options));
}

/** For an operation that needs the chosen components, but not their extras. */
export async function selectionFor(options: StackOptions & Prepared): Promise<StackRequest> {
  return (await readSelection(layersFor(options), choiceFor(options), linkFor(options))).request;
}

/** For an operation that builds the stack's objects. */
export async function stackRequestFor(
  options: StackOptions & Prepared,
  purpose: Purpose = {},
): Promise<StackRequest> {
  const request = await readStackRequest(
    layersFor(options),
    { ...choiceFor(options), ...purpose },
    linkFor(options),
  );
  options[PREPARED]?.onRequest?.(request);
  return request;
}
