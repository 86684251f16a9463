import type { TargetChoice } from '../../kube/auth/kubeconfig.js';
import type { KubeObject } from '../../kube/objects.js';
import { type Component, COMPONENT_NAMES } from '../components/registry.js';
import type { PoolSettings } from '../settings/pool.js';
import { type SharedSettings, sharedShape } from '../settings/shared.js';
import type { Config } from './config.js';

export type ComponentName = Component['name'];

/** One of the user's own objects. Without a component, it was given for the run as a whole. */
export interface Extra {
  readonly component?: ComponentName;
  readonly object: KubeObject;
}

/** What should be installed. It holds no path of a local file, and nothing that concerns only one run. */
export interface Spec
  extends SharedSettings, Pick<Config, ComponentName | 'protect' | 'components' | 'history'> {
  readonly pools: Readonly<Record<string, PoolSettings>>;
  readonly extras: readonly Extra[];
}

/** Losses that the user accepts for one run. They are not settings, so that no config file can accept them for ever. */
export interface Consents {
  /** Also delete volumes, and other objects whose content no revision can restore. */
  readonly deleteData?: boolean;
  /** Remove or rename the scheduler although workloads name it. */
  readonly allowStranded?: boolean;
  /** With `deploy.adopt`: also take the objects that Helm, Flux or Argo CD claim. */
  readonly takeOwnership?: boolean;
}

/** How one run goes about its work. */
export interface RunOptions extends Pick<Config, 'wait' | 'deploy' | 'remove'>, TargetChoice, Consents {
  /** `remove --orphan`: tasd stops managing the objects, and leaves them running. */
  readonly orphan?: boolean;
}

/** Whether a removal leaves the NodeResourceTopology objects. */
export function keepsTopology({ remove, orphan = false }: RunOptions): boolean {
  return remove.keepTopology || orphan;
}

/** Splits a config into the spec and the run's options. The spec has no extras until `readExtras` has read them. */
export function splitConfig(config: Config): { spec: Spec; options: RunOptions } {
  const { kubeconfig, context, as, asGroups, ...cluster } = config.cluster;
  const { wait, deploy, remove } = config;
  const shared = [...Object.keys(sharedShape), 'protect', 'components', 'history'].map((key) => [
    key,
    config[key as keyof Config],
  ]);
  const sections = COMPONENT_NAMES.map((name) => [name, { ...config[name], extra: [] }]);
  const { pools = {} } = config;
  const spec = { ...Object.fromEntries([...shared, ...sections]), cluster, pools, extras: [] } as Spec;
  return { spec, options: { kubeconfig, context, as, asGroups, wait, deploy, remove } };
}
