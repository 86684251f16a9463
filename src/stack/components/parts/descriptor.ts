import type * as z from 'zod/mini';
import type { Fact } from '../../../base/fact.js';
import type { KubeObject } from '../../../kube/objects.js';
import type { NodeAffinity } from '../../../kube/types.js';
import type { Assumption, Facts } from '../../platform/facts.js';
import type { Customisation, WorkloadSettings } from '../../settings/component.js';
import type { SharedSettings } from '../../settings/shared.js';
import type { Image } from './images.js';
import type { Pool } from './pool.js';

/** What a component's objects are a pure function of. */
export interface Inputs<Settings = WorkloadSettings> {
  readonly component: Descriptor & { readonly name: string };
  readonly settings: Settings;
  readonly shared: SharedSettings;
  /** For an updater: the pool whose settings these are. */
  readonly pool: Pool;
  /** All pools of the component. An object that they share must follow from these, and not from one pool. */
  readonly pools: readonly Pick<Inputs<Settings>, 'settings' | 'shared'>[];
  /** For the scheduler: the nodes that an updater is meant for. It is absent if that is every node. */
  readonly covered?: NodeAffinity;
  /** The name under which pods ask for the scheduler. */
  readonly profileName: string;
  readonly facts: Facts;
  /** The user's own objects in the run. */
  readonly extras: readonly KubeObject[];
  readonly warn: (message: string) => void;
  /** A fact's value, or else `fallback`. A deploy is then refused where the guess would change a live object. */
  readonly assume: <T>(fact: Fact<T>, fallback: T, assumption: Omit<Assumption, 'cause'>) => T;
}

/** All that tasd knows about one type of component. */
export interface Descriptor<Settings = Customisation, Shape = z.core.$ZodLooseShape> {
  /** Its place in a run. */
  readonly order: number;
  /** The label app.kubernetes.io/name, and the name of its workload. */
  readonly appName: string;
  /** Its section of tasd.yaml. */
  readonly shape: Shape;
  /** The shared sections of tasd.yaml that its objects depend on. */
  readonly reads: readonly (keyof SharedSettings)[];
  /** `all` deploys it only if its section has `enabled: true`. */
  readonly optIn?: boolean;
  readonly image?: Image;
  /** Present if it writes NodeResourceTopology objects. */
  readonly updater?: {
    /** Its binary. */
    readonly program: string;
    /** The field managers under which its releases write. */
    readonly managers: readonly string[];
    /** The ConfigMap with its own config, if it is given one. A pool's has the pool's name at its end. */
    readonly configMap: string;
    /** The annotations and attributes that it gives them, and that another updater would leave in place. */
    readonly annotations: readonly string[];
    readonly attributes: readonly string[];
    /** It makes its namespace their owner, so the garbage collector takes them with that. */
    readonly ownsTopologies?: boolean;
  };
  /** The components that it brings along. `topology-updater` is any updater. The default is the API. */
  needs?(settings: Settings): string[];
  /** An updater is asked once for each pool. Objects that several pools yield are shared. */
  objects(inputs: Inputs<Settings>): KubeObject[];
}

/** Types a descriptor's functions by its section of tasd.yaml. */
export function defineComponent<Shape extends z.core.$ZodLooseShape>(
  descriptor: Descriptor<z.output<z.ZodMiniObject<Shape>>, Shape>,
) {
  return descriptor;
}
