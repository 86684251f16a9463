import { compact, mapValues, pick } from 'es-toolkit';
import { type Fields, isFields } from '../../base/data.js';
import type { Document } from '../../base/input/documents.js';
import { ofKind } from '../../base/input/manifests.js';
import { PLATFORMS } from '../platforms.js';
import {
  allParts,
  derived,
  embedded,
  type FileSettings,
  type Format,
  hasKind,
  lastAt,
  partsAt,
} from './settings.js';

const nodeConfigsIn = (document: Document) =>
  ofKind(embedded(allParts(document), /kind"?: *"?NodeConfig/), 'NodeConfig');

/** nodeadm merges all the NodeConfigs that it is given. */
function ofNodeConfigs(documents: readonly Document[]): FileSettings {
  return {
    platform: PLATFORMS.eks,
    layers: partsAt(documents, 'spec.kubelet.config'),
    flags: partsAt(documents, 'spec.kubelet.flags'),
    fieldsAt: 'spec.kubelet.config of the last NodeConfig',
    flagsAt: 'spec.kubelet.flags',
  };
}

export const nodeConfig: Format = {
  title: "EKS's NodeConfig",
  matches: hasKind('NodeConfig'),
  find: (documents) => [ofNodeConfigs(documents)],
};

/** A node group that sets nothing still counts, as a kubelet with the default settings. */
export const eksctl: Format = {
  title: "eksctl's ClusterConfig",
  matches: (document) => !!(lastAt(document, 'nodeGroups') ?? lastAt(document, 'managedNodeGroups')),
  find: (clusters) =>
    [...partsAt(clusters, 'nodeGroups.*'), ...partsAt(clusters, 'managedNodeGroups.*')].map((group) => {
      const [own, extra] = [ofNodeConfigs(nodeConfigsIn(group)), partsAt(group, 'kubeletExtraConfig')];
      return {
        ...own,
        layers: [derived(group, {}), ...own.layers, ...extra],
        fieldsAt:
          own.layers.length > 0 && extra.length === 0 ? own.fieldsAt : 'kubeletExtraConfig of the node group',
        version: lastAt(clusters, 'metadata.version'),
      };
    }),
};

/** Karpenter adds a NodeConfig of its own, with the class's `spec.kubelet`, after those in the user data. */
export const withinUserData: Format = {
  title: "a NodeConfig in Karpenter's EC2NodeClass or in other user data",
  matches: (document) => nodeConfigsIn(document).length > 0,
  find: (documents) =>
    documents.map((document) => {
      const own = ofNodeConfigs(nodeConfigsIn(document));
      const over = hasKind('EC2NodeClass')(document) ? partsAt(document, 'spec.kubelet') : [];
      const more = over.length > 0 ? ', and take them out of spec.kubelet, which beats it' : '';
      return { ...own, layers: [...own.layers, ...over], fieldsAt: `${own.fieldsAt ?? ''}${more}` };
    }),
};

/** The keys that mark a file as AKS's, since only AKS spells them this way. */
const AKS_KEYS =
  /^(imageGc(High|Low)Threshold|podMaxPids|cpuCfsQuota(Period)?|containerLogMaxSizeMB|seccompDefaultProfile)$/;

function aksPartOf(document: Document): Document | undefined {
  const parts = [
    document,
    ...partsAt(document, 'kubeletConfig'),
    ...partsAt(document, 'properties.kubeletConfig'),
  ];
  return parts.find(
    ({ value }) => isFields(value) && !value.kind && Object.keys(value).some((key) => AKS_KEYS.test(key)),
  );
}

export function ofAks(part: Document): FileSettings {
  const fields = pick(part.value as Fields, ['cpuManagerPolicy', 'topologyManagerPolicy']);
  return { platform: PLATFORMS.aks, layers: [derived(part, fields)] };
}

export const aks: Format = {
  title: "AKS's kubelet configuration",
  matches: (document) => aksPartOf(document) !== undefined,
  find: (documents) => compact(documents.map(aksPartOf)).map(ofAks),
};

function ofGke(file: Document): FileSettings {
  // These fields show that the file is not GKE's.
  // Charts and Ansible roles keep a plain KubeletConfiguration under `kubeletConfig`.
  if (
    ['topologyManagerPolicy', 'memoryManagerPolicy'].some((field) => lastAt(file, `kubeletConfig.${field}`))
  )
    return { platform: PLATFORMS.plain, layers: partsAt(file, 'kubeletConfig'), fieldsAt: 'kubeletConfig' };
  const fields = mapValues(PLATFORMS.gke.spelling, (path) => lastAt(file, path));
  return { platform: PLATFORMS.gke, layers: [derived(file, fields)] };
}

export const gke: Format = {
  title: "GKE's system config",
  matches: (document) => !!lastAt(document, 'kubeletConfig'),
  find: (files) => files.map(ofGke),
};
