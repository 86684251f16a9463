// Groups pods under the workload that a person would edit.

import { pick } from 'es-toolkit';
import { DAEMON_SET, JOB, POD, REPLICA_SET } from '../../kube/kinds.js';
import {
  hasEnded,
  type OptOuts,
  type Owner,
  type PodRecord,
  type PodShape,
  shapeMaker,
} from '../../stack/snapshot/pod-index.js';
import type { WorkloadRecord } from '../../stack/snapshot/workloads.js';
import type { PodSource } from '../explain/pod-source.js';

export interface Subject extends Owner, OptOuts {
  readonly namespace: string;
  readonly template?: PodShape;
  readonly replicas?: number;
  /** Whether a DaemonSet makes its pods. */
  readonly isDaemon: boolean;
  /** The workload's pods that have not ended. */
  readonly pods: PodRecord[];
  readonly refused: PodRecord[];
  /** Whether the update strategy is OnDelete, so that a pod is replaced only when someone deletes it. */
  readonly onDelete?: true;
  /** Where a custom resource sets resources outside its pod templates. */
  readonly unexplained: PodSource['unexplained'];
}

const keyIn = (namespace: string, { kind, name }: Owner) => `${namespace}/${kind}/${name}`;

/** A longer chain of owner references is taken to be a cycle. */
const MOST_OWNERS = 8;

/**
 * Returns a subject for each workload that has pods or a pod template.
 * If the owner is a custom resource, only its kind and name are known.
 */
export function subjectsOfCluster(pods: readonly PodRecord[], records: readonly WorkloadRecord[]): Subject[] {
  const byKey = new Map(records.map((record) => [keyIn(record.namespace, record), record]));
  const subjects = new Map<string, Subject>();

  // Follows the owner references upwards. It stops below a custom resource, which may own several workloads that
  // differ. Only a ReplicaSet or a Job is always counted under its owner.
  const topOf = (namespace: string, start: Owner): Owner => {
    let top = start;
    for (let steps = 0; steps < MOST_OWNERS; steps++) {
      const owner = byKey.get(keyIn(namespace, top))?.owner;
      const isIntermediate = top.kind === REPLICA_SET.kind || top.kind === JOB.kind;
      if (!owner || !(isIntermediate || byKey.has(keyIn(namespace, owner)))) break;
      top = owner;
    }
    return top;
  };
  const subjectFor = (namespace: string, { kind, name }: Owner): Subject => {
    const key = keyIn(namespace, { kind, name });
    const { shape: template, replicas, onDelete, exempt, unrouted } = byKey.get(key) ?? {};
    const isDaemon = kind === DAEMON_SET.kind;
    const subject = subjects.get(key) ?? {
      namespace,
      kind,
      name,
      template,
      replicas,
      exempt,
      unrouted,
      isDaemon,
      onDelete,
      unexplained: [],
      pods: [],
      refused: [],
    };
    subjects.set(key, subject);
    return subject;
  };

  for (const record of records)
    if (record.shape && topOf(record.namespace, record) === record) subjectFor(record.namespace, record);
  for (const pod of pods) {
    const isRefused = pod.phase === 'Failed' && pod.trouble !== undefined && pod.node !== undefined;
    if (pod.passing === true || (hasEnded(pod) && !isRefused)) continue;
    const owner = pod.owner ? topOf(pod.namespace, pod.owner) : { kind: POD.kind, name: pod.name };
    subjectFor(pod.namespace, owner)[isRefused ? 'refused' : 'pods'].push(pod);
  }
  return [...subjects.values()];
}

/** Returns a subject for each pod template. `namespace` is the default for a manifest that names no namespace. */
export function subjectsOfManifests(sources: readonly PodSource[], namespace: string): Subject[] {
  const shapeFor = shapeMaker();
  return sources.map((source) => ({
    ...pick(source, ['kind', 'name', 'replicas', 'isDaemon', 'unexplained']),
    ...source.wishes,
    namespace: source.namespace ?? namespace,
    template: shapeFor(source.spec),
    pods: [],
    refused: [],
  }));
}
