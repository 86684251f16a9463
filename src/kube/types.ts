import type * as k8s from '@kubernetes/client-node';
import type { KubeObject } from './objects.js';

/** A client-node model as it is on the wire, where times are strings. */
type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;
type Model<T> = KubeObject & Wire<Omit<T, 'apiVersion' | 'kind' | 'metadata'>>;

export type Autoscaler = Model<k8s.V2HorizontalPodAutoscaler>;
export type Binding = Model<k8s.V1RoleBinding>;
export type ConfigMap = Model<k8s.V1ConfigMap>;
export type Crd = Model<k8s.V1CustomResourceDefinition>;
export type Event = Model<k8s.CoreV1Event>;
export type Lease = Model<k8s.V1Lease>;
export type Node = Model<k8s.V1Node>;
export type Pod = Model<k8s.V1Pod>;
export type Role = Model<k8s.V1Role>;

export type Container = Wire<k8s.V1Container>;
export type LabelSelector = Wire<k8s.V1LabelSelector>;
export type PodSpec = Wire<k8s.V1PodSpec>;
export type PolicyRule = Wire<k8s.V1PolicyRule>;
export type Requirement = Wire<k8s.V1NodeSelectorRequirement>;
export type Taint = Wire<k8s.V1Taint>;
export type Toleration = Wire<k8s.V1Toleration>;

/** A DaemonSet, Deployment or StatefulSet. The server leaves out counters that are zero. */
export interface Workload extends KubeObject {
  spec: {
    replicas?: number;
    minReadySeconds?: number;
    selector: LabelSelector;
    updateStrategy?: {
      type?: string;
      rollingUpdate?: { maxUnavailable?: number | string; partition?: number };
    };
    template: {
      metadata?: { labels?: Record<string, string>; annotations?: Record<string, string> };
      spec: PodSpec;
    };
  };
  status?: Partial<Wire<k8s.V1DaemonSetStatus & k8s.V1DeploymentStatus>>;
}
export type NodeAffinity = NonNullable<NonNullable<PodSpec['affinity']>['nodeAffinity']>;
export type NodeSelectorTerm = NonNullable<
  NodeAffinity['requiredDuringSchedulingIgnoredDuringExecution']
>['nodeSelectorTerms'][number];
