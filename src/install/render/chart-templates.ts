import { toJson } from '../../base/json.js';
import { KEEP_MARKS } from '../../base/keep-marks.js';
import { toYaml } from '../../base/yaml.js';
import type { KubeObject } from '../../kube/objects.js';

/** Helm expands `{{`, deletes `<no value>`, and trims a template, which would cut the end off a last block of text. */
const ALTERED = /\{\{|<no value>|: [|>]\d?\+$/m;

/** A template that gives just this object. In JSON, an escape hides from Helm what it would alter. */
function literal(object: KubeObject): string {
  const text = toYaml(object);
  if (!ALTERED.test(text) && !/\s\n$/.test(text)) return text;
  return `${toJson(object, '  ').replace(/\{(?=\{)|<(?=no value>)|[\u007f-\u009f\u2028\u2029]/g, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, '0')}`)}\n`;
}

/** Go's templates read a JSON string as a string. */
const quote = (text: string) => JSON.stringify(text);

/** Names an object in a template. */
const idOf = ({ kind, metadata }: KubeObject) =>
  quote(`${kind}/${metadata.namespace ?? ''}/${metadata.name}`);

/** Reads an annotation of `$live`. */
const annotation = (key: string) => `(dig "metadata" "annotations" ${quote(key)} "" $live)`;

/** Whether `$live` belongs to this release. */
const IN_RELEASE = `(and (eq ${annotation('meta.helm.sh/release-name')} $.Release.Name) (eq ${annotation('meta.helm.sh/release-namespace')} $.Release.Namespace))`;

const IS_KEPT = `(eq ${annotation('helm.sh/resource-policy')} "keep")`;

/** Gives `$object` those labels of `$live` that begin with `prefix`, unless it has its own. */
const keepLabels = (prefix: string) => `{{- range $key, $value := $live | dig "metadata" "labels" dict }}
{{- if and (hasPrefix ${quote(prefix)} $key) (not (hasKey $object.metadata.labels $key)) }}
{{- $_ := set $object.metadata.labels $key $value }}
{{- end }}
{{- end }}`;

const POD_SECURITY = 'pod-security.kubernetes.io/';

/** Begins a template with the object as `$object`, and what the cluster has under its name as `$live`. */
function lookingUp(object: KubeObject): string {
  const name = idOf(object);
  const metadata = { labels: {}, annotations: {}, ...object.metadata };
  return `{{ define ${name} }}
${literal({ ...object, metadata })}{{ end }}
{{- $object := include ${name} . | fromYaml }}
{{- $live := lookup $object.apiVersion $object.kind "" $object.metadata.name }}`;
}

/**
 * Creates `$object` where there is none. A hook is no part of the release, so Helm never changes or deletes it.
 * Any delete policy replaces the default one, which deletes a namesake first.
 * It is no hook without a cluster to ask, as in Argo CD, which deletes a hook before each sync.
 */
const CREATE_ONCE = `{{- if not (lookup "v1" "Namespace" "" "kube-system") }}
{{ toJson $object }}
{{- else if not (or $live (and (eq $object.kind "Namespace") (eq $object.metadata.name $.Release.Namespace))) }}
{{- $_ := set $object.metadata.annotations "helm.sh/hook" "pre-install,pre-upgrade" }}
{{- $_ := set $object.metadata.annotations "helm.sh/hook-delete-policy" "never" }}
{{ toJson $object }}
{{- end }}`;

/** A namespace that the user named. If an older chart put it into the release, it stays there, at its level. */
const NAMED_NAMESPACE = `{{- if ${IN_RELEASE} }}
${keepLabels(POD_SECURITY)}
{{ toJson $object }}
{{- else }}
${CREATE_ONCE}
{{- end }}`;

/** A namespace of the stack's own. One that another release left behind is used as it is. */
const OWN_NAMESPACE = `{{- if or ${IN_RELEASE} (not ${IS_KEPT}) }}
{{ toJson $object }}
{{- end }}`;

export function templateOf(object: KubeObject): string {
  if (object.kind === 'CustomResourceDefinition') return `${lookingUp(object)}\n${CREATE_ONCE}\n`;
  if (object.kind !== 'Namespace' || object.apiVersion !== 'v1') return literal(object);
  // A render leaves this label off a namespace that the user named.
  const isOwn = !!object.metadata.labels?.['app.kubernetes.io/managed-by'];
  return `${lookingUp(object)}\n${isOwn ? OWN_NAMESPACE : NAMED_NAMESPACE}\n`;
}

/**
 * An upgrade deletes what the chart no longer has, unless the live object is marked. A release of an older
 * chart has no marks, so this template holds on to its namespaces and volumes, and marks them.
 * A namespace stays in the release after that, since Helm 3 cannot roll back to an object that left it.
 */
export function keeperOf(objects: readonly KubeObject[]): string {
  const kinds = ['Namespace', 'PersistentVolume', 'PersistentVolumeClaim'];
  const listed = objects.filter(({ kind }) => kinds.includes(kind)).map(idOf);
  return `# Keeps the release's namespaces and volumes that the chart no longer has.
{{- if .Release.IsUpgrade }}
{{- $listed := list ${listed.join(' ')} }}
{{- $marks := dict ${Object.entries(KEEP_MARKS).flat().map(quote).join(' ')} }}
{{- range $kind := list ${kinds.map(quote).join(' ')} }}
{{- range $live := (lookup "v1" $kind "" "").items }}
{{- $id := printf "%s/%s/%s" $kind (dig "metadata" "namespace" "" $live) $live.metadata.name }}
{{- $needed := or (eq $kind "Namespace") (not ${IS_KEPT}) }}
{{- if and ${IN_RELEASE} $needed (not (has $id $listed)) (not $live.metadata.deletionTimestamp) }}
{{- $metadata := merge (pick $live.metadata "name" "namespace") (dict "labels" dict "annotations" $marks) }}
{{- $object := dict "apiVersion" "v1" "kind" $kind "metadata" $metadata }}
{{- if eq $kind "Namespace" }}
${keepLabels(POD_SECURITY)}
${keepLabels('app.kubernetes.io/')}
{{- else }}
{{- $_ := set $object "spec" $live.spec }}
{{- $_ := set $metadata "labels" $live.metadata.labels }}
{{- $_ := set $metadata "annotations" (merge dict $marks $live.metadata.annotations) }}
{{- end }}
---
{{ toJson $object }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
`;
}
