import { fault } from '../../base/finding.js';
import { type Document, partOf } from '../../base/input/documents.js';
import { WHOLE_CORES } from '../../numa/admission/managers.js';
import { ALIGNING_POLICY } from '../../numa/zones.js';
import type {} from '../obstacles.js';
import { PLATFORMS } from '../platforms.js';
import {
  derived,
  embedded,
  type FileSettings,
  type Format,
  hasKind,
  lastAt,
  partsAt,
  refusedBy,
} from './settings.js';

const SNIPPET = 'kubeletconfig.experimental';
const FOR_DRA = 'performance.openshift.io/dra-resource-management';

export const kubeletConfig: Format = {
  title: "OpenShift's KubeletConfig",
  matches: (document) => hasKind('KubeletConfig')(document) && !!lastAt(document, 'spec'),
  find: (documents) =>
    documents.map((document) => {
      const platform = PLATFORMS.openshift;
      const clashes =
        lastAt(document, 'spec.autoSizingReserved') === true &&
        lastAt(document, 'spec.kubeletConfig.systemReserved');
      return {
        platform,
        layers: partsAt(document, 'spec.kubeletConfig'),
        fieldsAt: 'spec.kubeletConfig',
        findings: clashes
          ? [refusedBy(platform, 'autoSizingReserved beside systemReserved', 'Turn autoSizingReserved off.')]
          : [],
      };
    }),
};

function ofProfile(profile: Document): FileSettings {
  const annotation = (key: string) => partOf(profile, ['metadata', 'annotations', key]);
  const snippet = embedded([annotation(SNIPPET)], /./);
  const policy = lastAt(profile, 'spec.numa.topologyPolicy') ?? 'best-effort';
  const pinsMemory = policy === 'restricted' || policy === ALIGNING_POLICY;
  const defaults = {
    cpuManagerPolicyOptions: policy === ALIGNING_POLICY ? { [WHOLE_CORES]: 'true' } : undefined,
  };
  const forced = {
    cpuManagerPolicy: 'static',
    cpuManagerReconcilePeriod: '5s',
    memoryManagerPolicy: pinsMemory ? 'Static' : undefined,
    topologyManagerPolicy: policy,
    reservedSystemCPUs: lastAt(profile, 'spec.cpu.reserved'),
  };
  const message = `From OpenShift 4.22, the annotation ${FOR_DRA} turns the CPU, memory and topology managers off, so nothing is aligned.`;
  const hint = 'Take the annotation out, unless a DRA driver is to hand out the CPUs.';
  return {
    platform: {
      ...PLATFORMS.performanceProfile,
      derivesReservedMemory: pinsMemory || lastAt(snippet, 'memoryManagerPolicy') !== 'Static',
    },
    layers: [derived(profile, defaults), ...snippet, derived(profile, forced)],
    fieldsAt: `the annotation ${SNIPPET}, as JSON`,
    findings: /^(1|t|true)$/i.test(String(annotation(FOR_DRA).value))
      ? [fault('PlatformOverrides', message, hint, { subject: 'configuration' })]
      : [],
  };
}

export const performanceProfile: Format = {
  title: "OpenShift's PerformanceProfile",
  matches: hasKind('PerformanceProfile'),
  find: (profiles) => profiles.map(ofProfile),
};
