import * as z from 'zod/mini';
import { check } from '../base/input/check.js';
import type { Document } from '../base/input/documents.js';

const text = (fallback = '') => z._default(z.string(), fallback);
const texts = z.optional(z.record(z.string(), z.string()));

// The policies are plain strings and not enums, so that the rules can report a misspelled policy.
export const kubeletShape = z.looseObject({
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
  enforceNodeAllocatable: z.optional(z.array(z.string())),
  evictionHard: texts,
  evictionSoft: texts,
  imageGCHighThresholdPercent: z.optional(z.number()),
  imageGCLowThresholdPercent: z.optional(z.number()),
  memorySwap: z.optional(z.object({ swapBehavior: z.optional(z.unknown()) })),
  shutdownGracePeriod: z.optional(z.unknown()),
  shutdownGracePeriodCriticalPods: z.optional(z.unknown()),
  evictionSoftGracePeriod: texts,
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
export type KubeletConfig = Pick<z.output<typeof kubeletShape>, keyof typeof kubeletShape.shape>;

/** Whether the kubelet's topology manager tries to keep a pod's resources together. */
export function aligns({ topologyManagerPolicy }: KubeletConfig): boolean {
  return topologyManagerPolicy !== 'none';
}

export function readKubeletConfig(document: Document): KubeletConfig {
  const config = check(kubeletShape, document);
  const known = Object.entries(config).filter(([key]) => key in kubeletShape.shape);
  return {
    ...(Object.fromEntries(known) as KubeletConfig),
    topologyManagerScope: config.topologyManagerScope || 'container',
  };
}
