import { difference } from 'es-toolkit';
import { expect } from 'vitest';
import { describe as nameOf, type KubeObject, refOf } from '../../src/kube/objects.js';
import type { Workload } from '../../src/kube/types.js';
import { eventually } from '../cluster/processes.js';
import type { Harness } from '../e2e/harness.js';
import { expectedStep } from './exceptions.js';
import { managedFieldsOf, observe, type Release, type Script } from './release.js';

const uids = new Map<string, string | undefined>();

/** Puts recorded objects into the cluster, and lets each workload start before the next. */
export async function plant(h: Harness, objects: readonly KubeObject[]): Promise<void> {
  for (const recorded of objects) {
    const text = JSON.stringify(recorded).replace(
      /<uid of (.+?)>/g,
      (_all, name: string) => uids.get(name) ?? '',
    );
    const object = JSON.parse(text) as KubeObject;
    const ref = refOf(object);
    await ((await h.has(ref)) ? h.edit(ref, object) : h.plant(object));
    // A write takes over the fields that it changes, so the managed fields follow in one that changes none.
    const time = new Date().toISOString();
    const managedFields = object.metadata.managedFields?.map((entry) => ({ ...entry, time }));
    await h.edit(ref, { metadata: { managedFields } });
    const live = await h.get(ref);
    expect(managedFieldsOf(live)).toEqual(object.metadata.managedFields);
    uids.set(nameOf(live), live.metadata.uid);
    if (!/^(DaemonSet|Deployment)$/.test(ref.kind)) continue;
    await eventually(async () => {
      const { metadata, status } = await h.get<Workload>(ref);
      const ready = status?.numberReady
        ? status.numberReady === status.desiredNumberScheduled
        : status?.readyReplicas;
      return ready && status?.observedGeneration === metadata.generation;
    });
  }
}

/** Runs a recorded script, and expects its exit codes, its keys, its metrics and what it did to data. */
export async function replay(h: Harness, release: Release, script: Script): Promise<void> {
  for (const recorded of release.read(script)) {
    const step = expectedStep(release.commit, recorded);
    const seen = observe(step, (await h.exits(step.code, step.run, { cwd: release.inputs })).stdout);
    for (const part of ['json', 'metrics'] as const)
      expect.soft(difference(step[part] ?? [], seen[part] ?? []), `lost from ${step.run}`).toEqual([]);
    if (step.data) expect.soft(seen.data, step.run).toEqual(step.data);
  }
}
