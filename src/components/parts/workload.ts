import quota from '../../../manifests/common/critical-pods-quota.yaml';
import service from '../../../manifests/common/metrics-service.yaml';
import networkPolicy from '../../../manifests/common/network-policy.yaml';
import { asJson } from '../../base/data.js';
import type { Config } from '../../config/config.js';
import { recommendedLabels } from '../../engine/state/ownership.js';
import { is, NAMESPACE } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Binding, Container, PodSpec, Workload } from '../../kube/types.js';
import type { Facts } from '../../platform/facts.js';
import { type Imaged, imageOf } from './images.js';

/** What a component's objects are a pure function of. */
export interface Inputs {
  readonly config: Config;
  readonly facts: Facts;
  readonly warn: (message: string) => void;
}

export const APP_NAMES = {
  api: 'noderesourcetopology-api',
  rte: 'resource-topology-exporter',
  nfd: 'tas-nfd-topology-updater',
  scheduler: 'topology-aware-scheduler',
};

/** Where API servers usually listen: kubeadm, managed clouds, minikube and MicroK8s. */
const USUAL_API_PORTS = [443, 6443, 8443, 16443];

/** Fresh copies of embedded manifests, moved to `namespace` if one is given. */
export function load<T extends KubeObject = KubeObject>(
  documents: readonly unknown[],
  namespace?: string,
): [T, ...T[]] {
  const objects = asJson(documents) as [T, ...T[]];
  for (const object of namespace ? objects : []) {
    if (is(object, NAMESPACE)) object.metadata.name = namespace ?? '';
    else if (object.metadata.namespace?.startsWith('tas-')) object.metadata.namespace = namespace;
    for (const subject of (object as Partial<Binding>).subjects ?? []) subject.namespace = namespace;
  }
  return objects;
}

/** A component's one-container workload while it is being put together. */
export class WorkloadDraft {
  readonly workload: Workload;
  readonly pod: PodSpec;
  readonly container: Container;

  constructor(documents: readonly unknown[], component: Imaged, { config, facts, warn }: Inputs) {
    const settings = config[component];
    [this.workload] = load<Workload>(documents, settings.namespace);
    const { template } = this.workload.spec;
    this.pod = template.spec;
    [this.container] = this.pod.containers as [Container];

    const labels = {
      ...recommendedLabels(APP_NAMES[component], component),
      ...settings.labels,
      ...template.metadata?.labels,
    };
    template.metadata = { labels, annotations: { ...settings.annotations } };
    this.container.image = imageOf(config, component, facts.platform.minor, warn);
    this.container.imagePullPolicy = config.images.pullPolicy;
    this.container.resources = settings.resources ?? this.container.resources;
    this.pod.priorityClassName = settings.priorityClassName || undefined;
    if (Object.keys(settings.nodeSelector).length > 0) this.pod.nodeSelector = settings.nodeSelector;
    if (settings.tolerations.length > 0)
      this.pod.tolerations = [...(this.pod.tolerations ?? []), ...settings.tolerations];
    if (config.images.pullSecrets.length > 0)
      this.pod.imagePullSecrets = [...new Set(config.images.pullSecrets)].map((name) => ({ name }));
  }

  addArgs(...args: string[]): void {
    (this.container.args ??= []).push(...args);
  }

  mount(
    name: string,
    mountPath: string,
    source: Omit<NonNullable<PodSpec['volumes']>[number], 'name'>,
    readOnly = true,
  ): void {
    (this.pod.volumes ??= []).push({ name, ...source });
    (this.container.volumeMounts ??= []).push({ name, mountPath, ...(readOnly ? { readOnly } : {}) });
  }

  /** A ConfigMap in the workload's namespace. */
  configMap(name: string, data: Record<string, string>): KubeObject {
    return {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name, namespace: this.workload.metadata.namespace },
      data,
    };
  }
}

function tcp(ports: readonly number[]) {
  return [{ ports: [...new Set(ports)].sort((a, b) => a - b).map((port) => ({ protocol: 'TCP', port })) }];
}

/** The network policy, metrics Service and quota that go with a component's pods. */
export function companions(
  component: Imaged,
  { config, facts }: Inputs,
  ports: { metrics: number; egress?: readonly number[] },
): KubeObject[] {
  const { namespace, priorityClassName } = config[component];
  const matchLabels = { 'app.kubernetes.io/name': APP_NAMES[component] };
  const make = (documents: readonly unknown[], suffix: string, spec: object = {}): KubeObject => {
    const [object] = load(documents);
    return {
      ...object,
      metadata: { name: `${APP_NAMES[component]}${suffix}`, namespace },
      spec: { ...(object.spec as object), ...spec },
    };
  };
  const objects: KubeObject[] = [];
  if (config.networkPolicy.enabled) {
    const egress = tcp([
      ...(config.networkPolicy.apiServerPorts ?? facts.apiPorts ?? USUAL_API_PORTS),
      ...(ports.egress ?? []),
    ]);
    objects.push(
      make(networkPolicy, '', {
        podSelector: { matchLabels },
        egress,
        ingress: config.metrics.enabled ? tcp([ports.metrics]) : undefined,
      }),
    );
  }
  if (config.metrics.enabled) {
    objects.push(
      make(service, '-metrics', {
        selector: matchLabels,
        ports: [{ name: 'metrics', protocol: 'TCP', port: ports.metrics }],
      }),
    );
  }
  if (facts.distribution === 'gke' && /^system-(node|cluster)-critical$/.test(priorityClassName))
    objects.push(make(quota, '-critical-pods'));
  return objects;
}
