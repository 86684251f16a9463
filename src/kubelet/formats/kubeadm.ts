import { uniqBy } from 'es-toolkit';
import { canonical } from '../../base/data.js';
import { type Finding, warning } from '../../base/finding.js';
import type { Document } from '../../base/input/documents.js';
import { ofKind } from '../../base/input/manifests.js';
import { type KubeletPlatform, PLATFORMS } from '../platforms.js';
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

const EXTRA_ARGS = 'nodeRegistration.kubeletExtraArgs';
const CONFIGURATION = /kind"?: *"?KubeletConfiguration/;

/**
 * The settings in kubeadm's documents. The first node and the joining nodes have separate flags, so each gets a result.
 */
export function ofKubeadm(documents: readonly Document[], platform: KubeletPlatform): FileSettings[] {
  const eachOf = (parts: readonly Document[]) => (parts.length > 0 ? parts.map((part) => [part]) : [[]]);
  return eachOf(ofKind(documents, 'KubeletConfiguration')).flatMap((layers) =>
    eachOf(partsAt(documents, EXTRA_ARGS)).map((flags) => ({
      platform: flags.length > 0 ? PLATFORMS.kubeadm : platform,
      layers,
      flags,
      fieldsAt: layers.length > 0 ? 'the KubeletConfiguration' : undefined,
      flagsAt: EXTRA_ARGS,
      version: lastAt(documents, 'kubernetesVersion'),
    })),
  );
}

function kubeadmPartsIn(document: Document): Document[] {
  const inner = allParts(document).slice(1);
  return [...embedded(inner, CONFIGURATION), ...inner.filter((part) => lastAt(part, EXTRA_ARGS))];
}

/** kubeadm's documents inside another object, such as kubeadm's ConfigMap or a template of Cluster API. */
export const withinOther: Format = {
  title: "kubeadm's documents within another object",
  matches: (document) => kubeadmPartsIn(document).length > 0,
  find: (documents) => documents.flatMap((each) => ofKubeadm(kubeadmPartsIn(each), PLATFORMS.kubeadm)),
};

const patchesOf = (part?: Document) => embedded(partsAt(part ?? [], 'kubeadmConfigPatches.*'), /kubelet/i);
const kubeletPatchesOf = (part?: Document) => ofKind(patchesOf(part), 'KubeletConfiguration');

function ignoredPatch(patch: Document): Finding {
  return warning(
    'PlatformIgnores',
    `${patch.place([])}: this patch has no effect. kind takes the KubeletConfiguration of its first node, and gives it to all.`,
    "Move it to the Cluster's own kubeadmConfigPatches.",
    { subject: 'configuration' },
  );
}

function ofKindCluster(cluster: Document): FileSettings[] {
  const [first, ...others] = partsAt(cluster, 'nodes.*');
  const workers = others.filter((node) => lastAt(node, 'role') === 'worker');
  const featureGates = lastAt(cluster, 'featureGates');
  const layers = [
    derived(cluster, { featureGates }),
    ...kubeletPatchesOf(cluster),
    ...kubeletPatchesOf(first),
  ];
  const distinct = uniqBy(workers, (node) => canonical(lastAt(node, 'kubeadmConfigPatches') ?? []));
  return (distinct.length > 0 ? distinct : [first]).map((node) => {
    const phase = node === first ? 'InitConfiguration' : 'JoinConfiguration';
    return {
      platform: PLATFORMS.kind,
      layers,
      flags: partsAt(ofKind([...patchesOf(cluster), ...patchesOf(node)], phase), EXTRA_ARGS),
      fieldsAt: `a KubeletConfiguration at the end of ${kubeletPatchesOf(first).length > 0 ? 'nodes[0].' : ''}kubeadmConfigPatches`,
      flagsAt: `${EXTRA_ARGS} of the ${phase} patch`,
      version: lastAt(node ?? [], 'image'),
      findings: others.flatMap(kubeletPatchesOf).map(ignoredPatch),
    };
  });
}

export const kindCluster: Format = {
  title: "kind's Cluster",
  matches: (document) => hasKind('Cluster')(document) && !lastAt(document, 'spec'),
  find: (clusters) => clusters.flatMap(ofKindCluster),
};
