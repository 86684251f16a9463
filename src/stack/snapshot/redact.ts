import { pick, pickBy } from 'es-toolkit';
import { valueAt } from '../../base/data.js';
import { isClaim } from '../../engine/wait/claims.js';
import { READINESS_CONDITIONS } from '../../engine/wait/readiness.js';
import { is, isWorkload, knownResource, LEASE, POD } from '../../kube/kinds.js';
import { condition, keyOf, type KubeObject } from '../../kube/objects.js';
import { wordsOf } from '../../kube/pods.js';
import type { Container, PodSpec } from '../../kube/types.js';
import { UPDATERS } from '../components/registry.js';
import { TOPOLOGY_CRD } from '../topology-crd.js';
import { isUpdater } from '../updaters/recognise.js';

/** The annotations that say whose an object is. Any other may hold a whole manifest. */
const TELLING =
  /^(tasd\/|meta\.helm\.sh\/release-|argocd\.argoproj\.io\/tracking-id|volume\.kubernetes\.io\/)/;

/** An allow-list: names, images and resources, and only an updater's flags, since no check reads more. */
function podSpecOf(spec: PodSpec, withFlags: boolean): PodSpec {
  const containersOf = (containers?: Container[]) =>
    containers?.map((container) => ({
      ...pick(container, ['name', 'image', 'resources', 'restartPolicy', 'ports']),
      command: withFlags ? wordsOf(container).filter((word) => READ_WORDS.test(word)) : undefined,
    }));
  const placing = [
    'nodeName',
    'nodeSelector',
    'affinity',
    'tolerations',
    'schedulerName',
    'topologySpreadConstraints',
    'hostNetwork',
  ] as const;
  return {
    ...pick(spec, [...placing, 'readinessGates', 'resources', 'overhead', 'runtimeClassName']),
    containers: containersOf(spec.containers) ?? [],
    initContainers: containersOf(spec.initContainers),
    volumes: spec.volumes?.filter(({ hostPath }) => hostPath),
  };
}

const READ_WORDS = new RegExp(
  `^--?(sleep-interval|pods-fingerprint|topology-manager-\\w+)=|(^|/)(${UPDATERS.map(({ updater }) => updater.program).join('|')})$`,
);

function specOf(object: KubeObject): unknown {
  if (keyOf(object) === keyOf(TOPOLOGY_CRD) || is(object, LEASE) || isClaim(object)) return object.spec;
  if (is(object, POD)) return podSpecOf(object.spec as PodSpec, false);
  if (!isWorkload(object)) return undefined;
  const { metadata, spec } = object.spec.template;
  const template = { metadata: { labels: metadata?.labels }, spec: podSpecOf(spec, isUpdater(object)) };
  return { ...pick(object.spec, ['replicas', 'selector', 'updateStrategy']), template };
}

/** An operator may put anything into a status, even a token. So an unknown kind keeps only what decides its readiness. */
function statusOf(object: KubeObject): unknown {
  if (!object.status || knownResource(object)) return object.status;
  const conditions = READINESS_CONDITIONS.flatMap((type) => condition(object, type) ?? []).map((each) =>
    pick(each, ['type', 'status', 'reason', 'message', 'observedGeneration']),
  );
  return { observedGeneration: valueAt(object, ['status', 'observedGeneration']), conditions };
}

/** What the checks read of an object, which is no Secret's value, no environment and no file. */
export function redacted<T extends KubeObject | undefined>(object: T): T {
  if (!object) return object;
  const { apiVersion, kind, metadata } = object;
  const annotations = pickBy(metadata.annotations ?? {}, (_value, key) => TELLING.test(key));
  return {
    apiVersion,
    kind,
    metadata: { ...metadata, annotations },
    spec: specOf(object),
    status: statusOf(object),
  } as KubeObject as T;
}
