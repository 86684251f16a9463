import { pick } from 'es-toolkit';
import pLimit from 'p-limit';
import { groupBy, isFields, valueAt } from '../base/data.js';
import { isExpected, messageOf } from '../base/errors.js';
import { fault, type Finding } from '../base/finding.js';
import { documentOf } from '../base/input/documents.js';
import { count, nameNodes, sentence } from '../base/text.js';
import type { Api } from '../kube/client/api.js';
import { MAX_IN_FLIGHT } from '../kube/client/connection.js';
import { ApiError, hasCode, isForbidden } from '../kube/client/errors.js';
import { hintFor } from '../kube/client/hints.js';
import { NODE } from '../kube/kinds.js';
import { namesOf } from '../kube/nodes.js';
import type { Run } from '../kube/recorder.js';
import { isJoiningOrLeaving } from '../kube/taints.js';
import type { Node, Pod } from '../kube/types.js';
import { type KubeletConfig, kubeletShape, readKubeletConfig } from './config.js';

/**
 * Reads the kubelet's effective configuration from configz.
 * A stopped kubelet gives 503, so there are only a few retries.
 */
export async function readKubelet(api: Api, node: string): Promise<KubeletConfig> {
  const path = `${await api.pathOf(NODE, undefined, node)}/proxy/configz`;
  const reply = await api.read(path, 'read the kubelet configuration', { attempts: 3 });
  const config = valueAt(reply, ['kubeletconfig']);
  // Only the fields that tasd needs are checked.
  // A kubelet makes no typos, and searching its other fields for typos would take most of the time on a large cluster.
  return readKubeletConfig(
    documentOf(isFields(config) ? pick(config, Object.keys(kubeletShape.shape)) : config, () => 'configz'),
  );
}

/** The pods that the kubelet has taken up since it started. It lists a pod just before it admits or refuses it. */
export async function readKubeletPods(api: Api, node: string): Promise<Pod[]> {
  const path = `${await api.pathOf(NODE, undefined, node)}/proxy/pods`;
  const { items } = await api.read<{ items: Pod[] | null }>(path, "list the kubelet's pods", { attempts: 3 });
  return items ?? [];
}

/** Whether a failed read means only that the kubelet does not answer at present, so that a wait can go on. */
export function isKubeletUnreachable(api: Api, error: unknown): boolean {
  return isExpected(error) && !hasCode(error, 403) && !api.signal.aborted;
}

export interface Kubelets {
  readonly configs: ReadonlyMap<string, KubeletConfig>;
  /** One finding for each cause, with its nodes. */
  readonly unread: readonly (Finding & { readonly nodes: readonly string[] })[];
}

function unreadableHint(error: unknown): string {
  if (isForbidden(error)) return 'Use a context that may get nodes/proxy.';
  return hasCode(error, 403)
    ? hintFor(error.code, error.status)
    : 'Check that the kubelet runs and that the API server can reach it.';
}

function unreadable(node: string, error: unknown): Finding {
  // The node's name and address are taken out of the message, so that nodes with the same cause group together.
  const cause =
    error instanceof ApiError && error.text.replaceAll(node, 'NODE').replace(/[\d.]{7,}:\d+/g, 'ADDRESS');
  const message = cause ? `Cannot read the kubelet configuration: ${sentence(cause)}` : messageOf(error);
  return fault('Unreadable', message, unreadableHint(error), { node });
}

/** Reads the configuration of many kubelets at once. A kubelet that does not answer holds up no other. */
export async function readKubelets({ api, recorder }: Run, nodes: readonly Node[]): Promise<Kubelets> {
  const configs = new Map<string, KubeletConfig>();
  const failures: Finding[] = [];
  const silent: string[] = [];
  await recorder.track(count(nodes.length, 'kubelet'), (report) =>
    pLimit(MAX_IN_FLIGHT).map(nodes, async (node) => {
      const { name } = node.metadata;
      try {
        configs.set(name, await readKubelet(api, name));
      } catch (error) {
        api.signal.throwIfAborted();
        if (isJoiningOrLeaving(node) && !isForbidden(error)) silent.push(name);
        else failures.push(unreadable(name, error));
      }
      report(`read ${configs.size + failures.length + silent.length}/${nodes.length}`);
    }),
  );
  if (silent.length > 0)
    recorder.info(
      `Not checked: the kubelet of ${nameNodes(silent)}, which is joining or leaving the cluster.`,
    );
  const causes = [...groupBy(failures, ({ message }) => message).values()];
  return {
    configs,
    unread: causes.map((group) => ({ ...group[0], nodes: group.flatMap(({ node }) => node ?? []) })),
  };
}

/** A finding for each cause that kept kubelets from being read. `consequence` words what that means for their nodes. */
export function unreadFindings({ unread }: Kubelets, consequence: (nodes: string) => string): Finding[] {
  return unread.map((cause) => ({
    ...cause,
    message: `${consequence(nameNodes(cause.nodes))} ${cause.message}`,
  }));
}

export const NO_KUBELETS: Kubelets = { configs: new Map(), unread: [] };

/** Narrows the result of `readKubelets` to these nodes. */
export function kubeletsOf({ configs, unread }: Kubelets, nodes: readonly Node[]): Kubelets {
  const names = new Set(namesOf(nodes));
  return {
    configs: new Map([...configs].filter(([name]) => names.has(name))),
    unread: unread
      .map((cause) => ({ ...cause, nodes: cause.nodes.filter((name) => names.has(name)) }))
      .filter((cause) => cause.nodes.length > 0),
  };
}
