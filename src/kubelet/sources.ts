import pLimit from 'p-limit';
import * as z from 'zod/mini';
import { groupBy } from '../base/data.js';
import { messageOf, refuseIfAny, usageError } from '../base/errors.js';
import { fault, type Finding } from '../base/finding.js';
import { count, nameNodes, sentence } from '../base/text.js';
import type { Run } from '../engine/recorder.js';
import { check } from '../input/check.js';
import { type Document, documentOf, partOf, readDocuments, valueAt } from '../input/documents.js';
import { ofKind } from '../input/manifests.js';
import type { Api } from '../kube/client/api.js';
import { MAX_IN_FLIGHT } from '../kube/client/connection.js';
import { ApiError, hasCode } from '../kube/client/errors.js';
import { NODE } from '../kube/kinds.js';
import type { Node } from '../kube/types.js';

const text = (fallback = '') => z._default(z.string(), fallback);
const texts = z.optional(z.record(z.string(), z.string()));

// The policies are plain text here: their exact spelling is one of the things to check.
const shape = z.looseObject({
  cpuManagerPolicy: text('none'),
  cpuManagerPolicyOptions: texts,
  cpuManagerReconcilePeriod: text('10s'),
  memoryManagerPolicy: text('None'),
  topologyManagerPolicy: text('none'),
  topologyManagerPolicyOptions: texts,
  topologyManagerScope: text('container'),
  featureGates: z.optional(z.record(z.string(), z.boolean())),
  reservedSystemCPUs: text(),
  kubeReserved: texts,
  systemReserved: texts,
  kubeReservedCgroup: text(),
  systemReservedCgroup: text(),
  evictionHard: texts,
  mergeDefaultEvictionSettings: z.optional(z.boolean()),
  reservedMemory: z._default(
    z.array(
      z.strictObject({
        numaNode: z._default(z.int(), 0),
        limits: z._default(z.record(z.string(), z.string()), {}),
      }),
    ),
    [],
  ),
});

/** The kubelet settings that alignment depends on, with the kubelet's defaults filled in. */
export type KubeletConfig = Pick<z.output<typeof shape>, keyof typeof shape.shape>;

const DEFAULT_EVICTION = {
  'memory.available': '100Mi',
  'nodefs.available': '10%',
  'nodefs.inodesFree': '5%',
  'imagefs.available': '15%',
};

function read(document: Document): KubeletConfig {
  const config = check(shape, document);
  const known = Object.entries(config).filter(([key]) => key in shape.shape);
  return {
    ...(Object.fromEntries(known) as KubeletConfig),
    topologyManagerScope: config.topologyManagerScope || 'container',
  };
}

/** A KubeletConfiguration, alone or among kubeadm's other documents, or a configz reply. */
export async function readKubeletFile(path: string): Promise<KubeletConfig> {
  const documents = await readDocuments(path);
  const reply = documents.find(({ value }) => valueAt(value, ['kubeletconfig']));
  if (reply) return read(partOf(reply, ['kubeletconfig']));
  const [file, second] = [
    ...ofKind(documents, 'KubeletConfiguration'),
    ...documents.filter(({ value }) => valueAt(value, ['kind']) === undefined),
  ];
  if (!file)
    throw usageError(
      `${path} holds no KubeletConfiguration and no configz reply.`,
      'Check that it is the right file.',
    );
  if (second)
    throw usageError(
      `${second.place([])}: a second kubelet configuration begins here.`,
      'Give one at a time.',
    );
  const config = read(file);
  // A file that sets evictionHard at all loses its defaults. A configz reply shows what is in force.
  const keepsDefaults = config.evictionHard === undefined || config.mergeDefaultEvictionSettings;
  return keepsDefaults
    ? { ...config, evictionHard: { ...DEFAULT_EVICTION, ...config.evictionHard } }
    : config;
}

/** The kubelet's effective configuration. A stopped kubelet gives 503, so that is not retried for long. */
export async function readKubelet(api: Api, node: string): Promise<KubeletConfig> {
  const path = `${await api.pathOf(NODE, undefined, node)}/proxy/configz`;
  const reply = await api.read(path, 'read the kubelet configuration', { attempts: 3 });
  return read(documentOf(valueAt(reply, ['kubeletconfig']), () => 'configz'));
}

export interface Kubelets {
  readonly configs: ReadonlyMap<string, KubeletConfig>;
  /** One finding for each cause, with its nodes. */
  readonly unread: readonly (Finding & { readonly nodes: readonly string[] })[];
}

function unreadable(node: string, error: unknown): Finding {
  // Without the node's name and address in the server's words, nodes with one cause group together.
  const cause =
    error instanceof ApiError && error.text.replaceAll(node, 'NODE').replace(/[\d.]{7,}:\d+/g, 'ADDRESS');
  const hint = hasCode(error, 403)
    ? 'Use a context that may get nodes/proxy.'
    : 'Check that the kubelet runs and that the API server can reach it.';
  const message = cause ? `Cannot read the kubelet configuration: ${sentence(cause)}` : messageOf(error);
  return fault('Unreadable', message, hint, { node });
}

/** Asks many kubelets at once. One that does not answer holds up none of the others. */
export async function readKubelets({ api, recorder }: Run, nodes: readonly Node[]): Promise<Kubelets> {
  const configs = new Map<string, KubeletConfig>();
  const failures: Finding[] = [];
  await recorder.track(count(nodes.length, 'kubelet'), (report) =>
    pLimit(MAX_IN_FLIGHT).map(nodes, async ({ metadata: { name } }) => {
      try {
        configs.set(name, await readKubelet(api, name));
      } catch (error) {
        api.signal.throwIfAborted();
        failures.push(unreadable(name, error));
      }
      report(`read ${configs.size + failures.length}/${nodes.length}`);
    }),
  );
  const causes = [...groupBy(failures, ({ message }) => message).values()];
  return {
    configs,
    unread: causes.map((group) => ({ ...group[0], nodes: group.flatMap(({ node }) => node ?? []) })),
  };
}

/** Throws if a kubelet did not answer. `consequence` says what that means for the nodes that it is given. */
export function requireAll({ unread }: Kubelets, consequence: (nodes: string) => string): void {
  refuseIfAny(
    unread.map((cause) => ({ ...cause, message: `${consequence(nameNodes(cause.nodes))} ${cause.message}` })),
  );
}
