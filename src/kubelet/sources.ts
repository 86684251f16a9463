import pLimit from 'p-limit';
import * as z from 'zod/mini';
import { type Problem, problemsOf, usageError } from '../base/problem.js';
import { count } from '../base/text.js';
import type { Recorder } from '../engine/recorder.js';
import { check } from '../input/check.js';
import { type Document, documentOf, partOf, readDocuments, valueAt } from '../input/documents.js';
import { ofKind } from '../input/manifests.js';
import type { Api } from '../kube/client/api.js';
import { MAX_IN_FLIGHT } from '../kube/client/connection.js';
import { readConfigz } from '../kube/nodes.js';

const text = (fallback = '') => z._default(z.string(), fallback);
const texts = z.optional(z.record(z.string(), z.string()));

// The policies are plain text here: their exact spelling is one of the things to check.
const shape = z.looseObject({
  cpuManagerPolicy: text('none'),
  cpuManagerPolicyOptions: texts,
  cpuManagerReconcilePeriod: text('10s'),
  memoryManagerPolicy: text('None'),
  topologyManagerPolicy: text('none'),
  topologyManagerScope: text('container'),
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

export async function readKubelet(api: Api, node: string): Promise<KubeletConfig> {
  return read(
    partOf(
      documentOf(await readConfigz(api, node), () => 'configz'),
      ['kubeletconfig'],
    ),
  );
}

export interface Kubelets {
  readonly configs: ReadonlyMap<string, KubeletConfig>;
  readonly unread: ReadonlyMap<string, Problem>;
}

const UNREAD_HINTS: Record<string, string> = { Forbidden: 'Use a context that may get nodes/proxy.' };

/** Asks many kubelets at once. One that does not answer holds up none of the others. */
export async function readKubelets(
  api: Api,
  recorder: Recorder,
  nodes: readonly string[],
): Promise<Kubelets> {
  const [configs, unread] = [new Map<string, KubeletConfig>(), new Map<string, Problem>()];
  await recorder.track(count(nodes.length, 'kubelet'), (report) =>
    pLimit(MAX_IN_FLIGHT).map(nodes, async (node) => {
      try {
        configs.set(node, await readKubelet(api, node));
      } catch (error) {
        api.signal.throwIfAborted();
        const [{ reason, message } = { reason: '', message: '' }] = problemsOf(error);
        // Without the node's name and address, nodes with one cause group together.
        const general = message.replaceAll(node, 'NODE').replace(/[\d.]{7,}:\d+/g, 'ADDRESS');
        unread.set(node, {
          reason: 'Unreadable',
          message: general,
          hint: UNREAD_HINTS[reason] ?? 'Check that the kubelet runs and that the API server can reach it.',
        });
      }
      report(`read ${configs.size + unread.size}/${nodes.length}`);
    }),
  );
  return { configs, unread };
}
