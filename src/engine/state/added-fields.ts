import { type Fields, isFields } from '../../base/data.js';
import { type Finding, warning } from '../../base/finding.js';
import { nameSome } from '../../base/text.js';
import { FIELD_MANAGER } from '../../kube/client/api.js';
import { isWorkload } from '../../kube/kinds.js';
import { describe, type KubeObject } from '../../kube/objects.js';
import { OWNER, ownerOf, settersOf } from './ownership.js';

/** The fields of a pod spec, and of its containers, that decide where it runs or what it runs. */
const DECISIVE =
  /^(nodeSelector|nodeName|affinity|tolerations|schedulerName|runtimeClassName|serviceAccountName|volumes|(c|initC)ontainers\[[^\]]*\]\.(image|command|args|env|envFrom|volumeMounts))([.[]|$)/;

/** The leaves of a FieldsV1 set, as in "containers[app].env[DEBUG].value". */
function pathsOf(fields: unknown, prefix = ''): string[] {
  const keys = Object.keys(isFields(fields) ? fields : {}).filter((key) => key !== '.');
  if (keys.length === 0) return prefix ? [prefix] : [];
  return keys.flatMap((key) => {
    const step = key.startsWith('k:')
      ? `[${Object.values(JSON.parse(key.slice(2)) as Fields).join()}]`
      : `${prefix && '.'}${key.slice(2)}`;
    return pathsOf((fields as Fields)[key], prefix + step);
  });
}

/**
 * Warns of the fields that others have set in the pod templates of tasd's workloads. A deploy keeps those fields, so
 * no diff shows them.
 */
export function addedFields(objects: readonly KubeObject[]): Finding[] {
  return objects
    .filter((live) => isWorkload(live) && ownerOf(live))
    .flatMap((live) => {
      const entries = (live.metadata.managedFields ?? []).map(({ manager = '', fieldsV1 = {} }) => ({
        manager,
        paths: pathsOf(
          ['f:spec', 'f:template', 'f:spec'].reduce<unknown>(
            (set, key) => (set as Fields | undefined)?.[key],
            fieldsV1,
          ),
        ),
      }));
      const ours = new Set(entries.flatMap(({ manager, paths }) => (manager === FIELD_MANAGER ? paths : [])));
      // In the preview of an adoption, whoever restored the workload still owns tasd's mark and the whole template.
      const markers = settersOf(live, ['annotations', OWNER]);
      const restorers = markers.includes(FIELD_MANAGER) ? [] : markers;
      return entries.flatMap(({ manager, paths }) => {
        if (restorers.includes(manager)) return [];
        const theirs = paths.filter((path) => DECISIVE.test(path) && !ours.has(path));
        const message = `"${manager}" has set ${nameSome(theirs, 5)} in the pods of ${describe(live)}, which changes where or what they run.`;
        return theirs.length > 0
          ? warning('AddedField', message, 'Take it out, or put it into the config.')
          : [];
      });
    });
}
