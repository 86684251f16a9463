import { all } from '../base/problem.js';
import { NEWEST_MINOR } from '../components/parts/images.js';
import type { Component } from '../config/components.js';
import type { Config } from '../config/config.js';
import { ownerOf } from '../engine/state/ownership.js';
import type { Api } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import { AUTOSCALER, ENDPOINT_SLICE } from '../kube/kinds.js';
import { listNodes } from '../kube/nodes.js';
import type { KubeObject } from '../kube/objects.js';
import type { Node } from '../kube/types.js';
import { detectPlatform, parsePlatform, type Platform } from './detect.js';
import { type Distribution, distributionOf } from './distribution.js';

/** Nodes whose kubelets have the same topology manager settings. */
export interface PolicyGroup {
  readonly policy: string;
  readonly scope: string;
  readonly nodes: readonly string[];
}

/** What the manifests depend on besides the config. What is absent is unknown, as it is without a cluster. */
export interface Facts {
  readonly platform: Platform;
  readonly distribution: Distribution;
  readonly nodes?: readonly Node[];
  readonly apiPorts?: readonly number[];
  /** Those in the scheduler's namespace that are not its own extras. */
  readonly autoscalers?: readonly KubeObject[];
  /** Largest first. Read only where RTE has no file to learn them from. */
  readonly policies?: readonly PolicyGroup[];
}

/** The port of the Service default/kubernetes. Some network plugins judge a packet before it is forwarded from there. */
const SERVICE_PORT = 443;

export const ASSUMED_PLATFORM = `Assuming Kubernetes 1.${NEWEST_MINOR}, the newest that tasd knows. Pass -P kubernetes:VERSION for another.`;

export function offlineFacts(config: Config): Facts {
  const platform = parsePlatform(config.cluster.platform ?? `kubernetes:v1.${NEWEST_MINOR}`);
  return { platform, distribution: distributionOf(config, platform) };
}

async function readApiPorts(api: Api): Promise<number[] | undefined> {
  const query = { namespace: 'default', labels: 'kubernetes.io/service-name=kubernetes' };
  const slices = await api
    .list<KubeObject & { ports?: { port?: number }[] | null }>(ENDPOINT_SLICE, query)
    .catch(when([403], []));
  const ports = slices.flatMap((slice) => slice.ports?.flatMap(({ port }) => port ?? []) ?? []);
  return ports.length > 0 ? [SERVICE_PORT, ...ports] : undefined;
}

async function readAutoscalers(api: Api, namespace: string): Promise<KubeObject[]> {
  const autoscalers = await api.list(AUTOSCALER, { namespace }).catch(when([403], []));
  return autoscalers.filter((autoscaler) => ownerOf(autoscaler) !== 'scheduler');
}

/** A forbidden list of nodes leaves them out, so that it can be reported with the other missing permissions. */
export async function readFacts(api: Api, config: Config, components: readonly Component[]): Promise<Facts> {
  const [platform, nodes, apiPorts, autoscalers] = await all([
    config.cluster.platform ? parsePlatform(config.cluster.platform) : detectPlatform(api),
    listNodes(api).catch(when([403], [])),
    config.networkPolicy.enabled ? readApiPorts(api) : undefined,
    components.includes('scheduler') ? readAutoscalers(api, config.scheduler.namespace) : undefined,
  ]);
  return { platform, distribution: distributionOf(config, platform, nodes), nodes, apiPorts, autoscalers };
}
