import { toJson } from '../../base/json.js';
import { KEEP_MARKS } from '../../base/keep-marks.js';
import { toYaml } from '../../base/yaml.js';
import type { KubeObject } from '../../kube/objects.js';

/**
 * Matches YAML that Helm would alter. Helm expands `{{` and deletes `<no value>`. It also trims each template, which
 * would cut the trailing newlines off a final block scalar.
 */
const ALTERED = /\{\{|<no value>|: [|>]\d?\+$/m;

/**
 * A template that renders exactly this object. If Helm would alter the YAML, it is JSON with those characters escaped.
 */
function literal(object: KubeObject): string {
  const text = toYaml(object);
  if (!ALTERED.test(text) && !/\s\n$/.test(text)) return text;
  return `${toJson(object, '  ').replace(/\{(?=\{)|<(?=no value>)|[\u007f-\u009f\u2028\u2029]/g, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, '0')}`)}\n`;
}

/** Quotes a string for a Go template, which accepts a JSON string as a string literal. */
const quote = (text: string) => JSON.stringify(text);

/** The quoted ID of an object, for use in a template. */
const idOf = ({ kind, metadata }: KubeObject) =>
  quote(`${kind}/${metadata.namespace ?? ''}/${metadata.name}`);

/** A template expression that reads an annotation of `$live`. */
const annotation = (key: string) => `(dig "metadata" "annotations" ${quote(key)} "" $live)`;

/** A template expression that is true if `$live` belongs to this Helm release. */
const IN_RELEASE = `(and (eq ${annotation('meta.helm.sh/release-name')} $.Release.Name) (eq ${annotation('meta.helm.sh/release-namespace')} $.Release.Namespace))`;

const IS_KEPT = `(eq ${annotation('helm.sh/resource-policy')} "keep")`;

/** Template code that copies the labels that begin with `prefix` from `$live` to `$object`, unless it has them. */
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
 * Template code that creates `$object` if the cluster does not have it, and never touches it again.
 *
 * It makes the object a hook. A hook is no part of the release, so Helm never changes or deletes it. The delete policy
 * "never" is there to replace the default policy, which first deletes an object of the same name.
 *
 * If `lookup` has no cluster to ask, as in Argo CD, the object is not a hook. Argo CD deletes a hook before each sync.
 */
const CREATE_ONCE = `{{- if not (lookup "v1" "Namespace" "" "kube-system") }}
{{ toJson $object }}
{{- else if not (or $live (and (eq $object.kind "Namespace") (eq $object.metadata.name $.Release.Namespace))) }}
{{- $_ := set $object.metadata.annotations "helm.sh/hook" "pre-install,pre-upgrade" }}
{{- $_ := set $object.metadata.annotations "helm.sh/hook-delete-policy" "never" }}
{{ toJson $object }}
{{- end }}`;

/**
 * The template for a namespace that the user named. If an older chart put the namespace into the release, it stays in
 * the release and keeps its Pod Security labels. Otherwise it is only created if it is missing.
 */
const NAMED_NAMESPACE = `{{- if ${IN_RELEASE} }}
${keepLabels(POD_SECURITY)}
{{ toJson $object }}
{{- else }}
${CREATE_ONCE}
{{- end }}`;

/** The template for one of the stack's own namespaces. A namespace that another release left behind is used as it is. */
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
 * The template that keeps an upgrade from deleting namespaces and volumes. An upgrade deletes what the chart has
 * dropped, unless the live object is annotated to be kept. A release of an older chart lacks these annotations, so this
 * template keeps its namespaces and volumes in the release, and annotates them. A namespace stays in the release after
 * that, since `helm rollback` in Helm 3 cannot return to an object that has left the release.
 */
export function keepTemplateOf(objects: readonly KubeObject[]): string {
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
