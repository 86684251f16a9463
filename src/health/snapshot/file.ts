import { mapValues, pick } from 'es-toolkit';
import * as z from 'zod/mini';
import { canonical, groupBy } from '../../base/data.js';
import { usageError } from '../../base/errors.js';
import type { Finding, Problem } from '../../base/finding.js';
import { VERSION } from '../../base/version.js';
import { check } from '../../input/check.js';
import { type Document, readDocuments } from '../../input/documents.js';
import { ofKind, unwrapLists } from '../../input/manifests.js';
import { formatQuantity, parseQuantity } from '../../kube/quantity.js';
import { kubeletShape } from '../../kubelet/config.js';
import type { Requests } from '../../numa/demand.js';
import type { Distribution } from '../../platform/distribution.js';
import { quantity } from '../../settings/values.js';
import { redacted } from './redact.js';
import { SIZE_LIMIT, type Snapshot, snapshotOfObjects } from './snapshot.js';
import type { StackSnapshot } from './stack.js';

const HEADER = { apiVersion: 'tasd/v1', kind: 'Snapshot' } as const;

/** What `validate` could learn only from the live cluster. */
export interface Examination {
  distribution: Distribution;
  /** The nodes that it checks unless it is told others. */
  meant: string[];
  /** About the cluster, and about single nodes. */
  findings: Finding[];
}

/** All that `status`, `validate`, `topology` and `explain` read. */
export interface WholeSnapshot extends StackSnapshot {
  readonly context: string;
  readonly examination: Examination & {
    readonly warnings: readonly string[];
    readonly errors: readonly Problem[];
  };
}

/** The file that `tasd snapshot` prints. Only its header is promised to scripts. */
export interface SnapshotFile {
  readonly apiVersion: string;
  readonly kind: string;
  readonly [field: string]: unknown;
}

const text = z.string();
const anyObject = z.looseObject({ apiVersion: text, kind: text, metadata: z.looseObject({ name: text }) });
const workloadShape = z.looseObject({
  ...anyObject.shape,
  spec: z.looseObject({
    template: z.looseObject({ spec: z.looseObject({ containers: z.array(z.unknown()) }) }),
  }),
});
const problem = z.looseObject({ reason: text, message: text, hint: text });

const fileShape = z.object({
  apiVersion: z.enum([HEADER.apiVersion]),
  time: text,
  context: text,
  nodes: z.array(z.looseObject({ metadata: z.looseObject({ name: text }) })),
  topologies: z.array(z.looseObject({ metadata: z.looseObject({ name: text }) })),
  runtimeClasses: z.array(anyObject),
  requested: z.optional(z.record(text, z.record(text, quantity))),
  installed: z.array(
    z.looseObject({
      inventory: z.looseObject({ component: text, content: z.looseObject({}) }),
      members: z.array(
        z.object({
          ref: z.looseObject({ apiVersion: text, kind: text, name: text }),
          live: z.optional(anyObject),
        }),
      ),
    }),
  ),
  crd: z.optional(anyObject),
  updaters: z.array(workloadShape),
  schedulers: z.array(
    z.object({
      deployment: workloadShape,
      settings: z.looseObject({ profile: text, scoring: z.looseObject({ type: text }) }),
      lease: z.optional(anyObject),
    }),
  ),
  pods: z.record(text, z.array(anyObject)),
  troubledPods: z.array(anyObject),
  kubelets: z.array(z.object({ nodes: z.array(text), config: kubeletShape })),
  unreadKubelets: z.array(z.looseObject({ ...problem.shape, nodes: z.array(text) })),
  examination: z.object({
    distribution: text,
    meant: z.array(text),
    findings: z.array(problem),
    warnings: z.array(text),
    errors: z.array(problem),
  }),
});

export function toFile(snapshot: WholeSnapshot): SnapshotFile {
  const {
    nodes,
    topologies,
    runtimeClasses,
    requested,
    installed,
    crd,
    updaters,
    schedulers,
    pods,
    kubelets,
  } = snapshot;
  const amounts = (requests: Requests) =>
    Object.fromEntries([...requests].map(([name, amount]) => [name, formatQuantity(name, amount)]));
  const alike = groupBy(kubelets.configs, ([, config]) => canonical(config));
  return {
    ...HEADER,
    tasdVersion: VERSION,
    time: new Date(snapshot.time).toISOString(),
    context: snapshot.context,
    installed: installed.map(({ inventory: { component, content, lost }, manager, members }) => ({
      inventory: {
        component,
        lost,
        content: {
          members: [],
          removing: content.removing,
          canary: content.canary && { nodes: content.canary.nodes, changes: [] },
        },
      },
      manager,
      members: members.map(({ ref, live }) => ({ ref, live: redacted(live) })),
    })),
    crd: redacted(crd),
    updaters: updaters.map(redacted),
    schedulers: schedulers.map(({ deployment, settings, lease }) => ({
      deployment: redacted(deployment),
      settings,
      lease: redacted(lease),
    })),
    pods: Object.fromEntries([...pods].map(([key, own]) => [key, own.map(redacted)])),
    troubledPods: snapshot.troubledPods.map(redacted),
    kubelets: [...alike.values()].map((group) => ({
      nodes: group.map(([node]) => node),
      config: group[0][1],
    })),
    unreadKubelets: kubelets.unread,
    examination: snapshot.examination,
    requested:
      requested &&
      Object.fromEntries(
        nodes.map(({ metadata: { name } }) => [name, amounts(requested.get(name) ?? new Map())]),
      ),
    runtimeClasses: runtimeClasses.map((each) => ({
      ...pick(each, ['apiVersion', 'kind', 'overhead', 'scheduling']),
      metadata: { name: each.metadata.name },
    })),
    nodes,
    topologies: [...topologies.values()],
  };
}

function fromFile(document: Document): WholeSnapshot {
  const { time, topologies, requested, pods, kubelets, unreadKubelets, ...rest } = check(fileShape, document);
  const amounts = (own: Record<string, string>) => new Map(Object.entries(mapValues(own, parseQuantity)));
  const snapshot = {
    ...rest,
    time: Date.parse(time),
    topologies: new Map(topologies.map((each) => [each.metadata.name, each])),
    requested: requested && new Map(Object.entries(mapValues(requested, amounts))),
    pods: new Map(Object.entries(pods)),
    kubelets: {
      configs: new Map(kubelets.flatMap(({ nodes, config }) => nodes.map((node) => [node, config] as const))),
      unread: unreadKubelets,
    },
  };
  return snapshot as object as WholeSnapshot;
}

/** Reads what `tasd snapshot` or `kubectl get nodes,noderesourcetopologies` prints. */
export async function readSnapshot(path: string): Promise<Snapshot & Partial<WholeSnapshot>> {
  const documents = await readDocuments(path, SIZE_LIMIT);
  const [whole] = ofKind(documents, HEADER.kind);
  return whole ? fromFile(whole) : snapshotOfObjects(unwrapLists(documents), path);
}

export async function readWholeSnapshot(path: string): Promise<WholeSnapshot> {
  const snapshot = await readSnapshot(path);
  if (snapshot.examination) return snapshot as WholeSnapshot;
  throw usageError(
    `${path} has nodes and their zones, but not the rest that this check reads.`,
    'Make it with "tasd snapshot".',
  );
}
