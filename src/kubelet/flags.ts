import { command } from '../base/command.js';
import { type Fields, isFields, isList, overlay } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { nearest } from '../base/text.js';
import { type Document, documentOf } from '../input/documents.js';

const pairsOf = (text: string, sign = '=') =>
  Object.fromEntries(
    text
      .split(',')
      .filter(Boolean)
      .map((pair) => {
        const [key = '', value = ''] = pair.split(sign);
        return [key.trim(), value.trim()];
      }),
  );

/** As in "0:memory=1Gi;1:memory=2Gi". */
const reservedMemory = (text: string) =>
  text.split(';').map((zone) => {
    const [numaNode, limits = ''] = zone.split(':');
    return { numaNode, limits: pairsOf(limits) };
  });

/** The kubelet's flags that concern alignment, with the field that each sets and how its value is written. */
const FLAGS = new Map<string, [field: string, parse?: (text: string) => unknown]>([
  ['cpu-manager-policy', ['cpuManagerPolicy']],
  ['cpu-manager-policy-options', ['cpuManagerPolicyOptions', pairsOf]],
  ['cpu-manager-reconcile-period', ['cpuManagerReconcilePeriod']],
  ['memory-manager-policy', ['memoryManagerPolicy']],
  ['topology-manager-policy', ['topologyManagerPolicy']],
  ['topology-manager-policy-options', ['topologyManagerPolicyOptions', pairsOf]],
  ['topology-manager-scope', ['topologyManagerScope']],
  ['reserved-cpus', ['reservedSystemCPUs']],
  ['reserved-memory', ['reservedMemory', reservedMemory]],
  ['kube-reserved', ['kubeReserved', pairsOf]],
  ['kube-reserved-cgroup', ['kubeReservedCgroup']],
  ['system-reserved', ['systemReserved', pairsOf]],
  ['system-reserved-cgroup', ['systemReservedCgroup']],
  ['enforce-node-allocatable', ['enforceNodeAllocatable', (text) => text.split(',').filter(Boolean)]],
  ['eviction-hard', ['evictionHard', (text) => pairsOf(text, '<')]],
  ['eviction-soft', ['evictionSoft', (text) => pairsOf(text, '<')]],
  ['eviction-soft-grace-period', ['evictionSoftGracePeriod', pairsOf]],
  ['feature-gates', ['featureGates', pairsOf]],
]);

/** Flags as platforms list them: "name=value" with or without dashes, a map, or kubeadm's list of names and values. */
function flagsIn(document: Document): [name: string, value: string][] {
  const spelled = document.spelled();
  const texts = isFields(spelled)
    ? Object.entries(spelled).map(([name, value]) => ({ name, value }))
    : [spelled].flat();
  return texts.map((item) => {
    const text = isFields(item) ? `${String(item.name)}=${String(item.value)}` : String(item);
    const [, name = '', value = ''] = /^-*([^=\s]*)[=\s]?(.*)$/s.exec(text.trim()) ?? [];
    return [name, value.replace(/^(["'])(.*)\1$/, '$2')];
  });
}

/** The fields that some flags set. A flag that is given again adds to a map or list. */
export function fieldsOfFlags(document: Document): Document {
  const fields: Fields = {};
  for (const [name, value] of flagsIn(document)) {
    const [field, parse = String] = FLAGS.get(name) ?? [];
    const near = nearest(name, [...FLAGS.keys()]);
    if (/^config(-dir)?$/.test(name))
      throw usageError(
        `${document.place([])}: the kubelet also reads ${value}, which tasd cannot see.`,
        `Check that file; or check the running kubelet with "${command`tasd validate`}".`,
      );
    if (!field && near && near.edits <= 2)
      throw usageError(
        `${document.place([])}: the kubelet has no flag ${name}.`,
        `Did you mean "${near.word}"?`,
      );
    if (!field) continue;
    const [old, given] = [fields[field], parse(value)];
    fields[field] =
      isList(old) && isList(given)
        ? [...old, ...given]
        : isFields(old)
          ? overlay(old, given as Fields)
          : given;
  }
  return documentOf(fields, () => document.place([]));
}
