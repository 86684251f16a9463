import type * as k8s from '@kubernetes/client-node';

/** A model of client-node as JSON, in which times are strings. */
type Json<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

export interface Resource {
  apiVersion: string;
  kind: string;
  metadata: Json<Omit<k8s.V1ObjectMeta, 'name' | 'managedFields'>> & { name: string };
  [field: string]: unknown;
}

type Model<T> = Resource & Json<Omit<T, 'apiVersion' | 'kind' | 'metadata'>>;

export type ConfigMap = Model<k8s.V1ConfigMap>;
export type Event = Model<k8s.CoreV1Event>;
export type Lease = Model<k8s.V1Lease>;
export type Node = Model<k8s.V1Node>;
export type Pod = Model<k8s.V1Pod>;
export type Taint = Json<k8s.V1Taint>;

export interface Attribute {
  readonly name: string;
  readonly value: unknown;
}

export type Topology = Resource & { attributes?: Attribute[] };
