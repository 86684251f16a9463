import quota from '../../../../manifests/common/critical-pods-quota.yaml';
import service from '../../../../manifests/common/metrics-service.yaml';
import networkPolicy from '../../../../manifests/common/network-policy.yaml';
import { asJson, valueAt } from '../../../base/data.js';
import { is, NAMESPACE, NETWORK_POLICY } from '../../../kube/kinds.js';
import { NAME_LABEL, recommendedLabels } from '../../../kube/labels.js';
import type { KubeObject } from '../../../kube/objects.js';
import type { Binding, Container, PodSpec, Workload } from '../../../kube/types.js';
import type { Inputs } from './descriptor.js';
import { imageOf } from './images.js';
import { type Pool, POOL_LABEL } from './pool.js';

/** The usual ports of an API server: on managed clouds, kubeadm, minikube and MicroK8s. */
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

  private readonly pool: Pool;

  constructor(documents: readonly unknown[], { component, settings, shared, pool, facts, warn }: Inputs) {
    this.pool = pool;
    [this.workload] = load<Workload>(documents, settings.namespace);
    const { template } = this.workload.spec;
    this.pod = template.spec;
    [this.container] = this.pod.containers as [Container];

    const labels = {
      ...recommendedLabels(component.appName, component.name),
      ...settings.labels,
      ...template.metadata?.labels,
    };
    template.metadata = { labels, annotations: { ...settings.annotations } };
    this.container.image = imageOf(
      component.image,
      settings.image,
      shared.images,
      facts.platform.minor,
      warn,
    );
    this.container.imagePullPolicy = shared.images.pullPolicy;
    this.container.resources = settings.resources ?? this.container.resources;
    this.pod.priorityClassName = settings.priorityClassName || undefined;
    if (shared.images.pullSecrets.length > 0)
      this.pod.imagePullSecrets = [...new Set(shared.images.pullSecrets)].map((name) => ({ name }));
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

  /** A ConfigMap in the workload's namespace. Each named pool has its own. */
  configMap(name: string, data: Record<string, string>): KubeObject {
    const { namespace } = this.workload.metadata;
    const metadata = this.pool.name
      ? { name: `${name}-${this.pool.name}`, namespace, labels: { [POOL_LABEL]: this.pool.name } }
      : { name, namespace };
    return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data };
  }
}

function tcp(ports: readonly number[]) {
  return [{ ports: [...new Set(ports)].sort((a, b) => a - b).map((port) => ({ protocol: 'TCP', port })) }];
}

function apiPorts({ component, facts, assume }: Inputs): readonly number[] {
  const isOwn = (object: KubeObject) =>
    is(object, NETWORK_POLICY) && object.metadata.name === component.appName;
  const ports = assume(facts.apiPorts, [], {
    affects: (object) => (isOwn(object) ? valueAt(object, ['spec', 'egress']) : undefined),
    hint: "Or name the API server's ports with --api-server-port.",
  });
  return ports.length > 0 ? ports : USUAL_API_PORTS;
}

/** The network policy, metrics Service and quota that go with a component's pods. */
export function supportingObjects(
  inputs: Inputs,
  ports: { metrics: number; egress?: readonly number[] },
): KubeObject[] {
  const { component, settings, shared, facts } = inputs;
  const { namespace, priorityClassName } = settings;
  const matchLabels = { [NAME_LABEL]: component.appName };
  const make = (documents: readonly unknown[], suffix: string, spec: object = {}): KubeObject => {
    const [object] = load(documents);
    return {
      ...object,
      metadata: { name: `${component.appName}${suffix}`, namespace },
      spec: { ...(object.spec as object), ...spec },
    };
  };
  const objects: KubeObject[] = [];
  if (shared.networkPolicy.enabled) {
    const egress = tcp([
      ...(shared.networkPolicy.apiServerPorts ?? apiPorts(inputs)),
      ...(ports.egress ?? []),
    ]);
    objects.push(
      make(networkPolicy, '', {
        podSelector: { matchLabels },
        egress,
        ingress: shared.metrics.enabled ? tcp([ports.metrics]) : undefined,
      }),
    );
  }
  if (shared.metrics.enabled) {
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
