import { difference } from 'es-toolkit';
import yaml from 'js-yaml';
import { readdirSync } from 'node:fs';
import { beforeEach, expect } from 'vitest';
import type { HistoryReport } from '../../src/install/history.js';
import { CRD } from '../../src/kube/kinds.js';
import { describe as nameOf, type KubeObject, refOf } from '../../src/kube/objects.js';
import type { Workload } from '../../src/kube/types.js';
import { eventually } from '../cluster/processes.js';
import { Harness } from '../e2e/harness.js';
import { expectedConfig, expectedStep } from './exceptions.js';
import {
  hasBadImage,
  managedFieldsOf,
  observe,
  type Release,
  type Revisions,
  type Script,
  type Step,
  WORKERS,
} from './release.js';

const uids = new Map<string, string | undefined>();

/** A harness that leaves only the CRD between tests, since the API server holds writes to a new CRD for 2 s. */
export function releaseHarness(): Harness {
  const h = new Harness({ workers: WORKERS });
  beforeEach(() => h.baseline.restore(({ kind }) => kind === CRD.kind));
  return h;
}

/** A CRD is replaced whole, so that it keeps nothing of the test that left it. */
async function write(h: Harness, object: KubeObject): Promise<void> {
  const ref = refOf(object);
  const live = await h.api.get(ref);
  if (!live) return h.plant(object);
  if (ref.kind !== CRD.kind) return h.edit(ref, object);
  const metadata = { ...object.metadata, resourceVersion: live.metadata.resourceVersion };
  const path = await h.api.pathOf(ref, undefined, ref.name);
  await h.api.send({ method: 'PUT', path, action: 'plant', body: { ...object, metadata } });
}

/** The UID of each recorded object. An object that was deleted and made again has another. */
export function uidsOf(h: Harness, objects: readonly KubeObject[]): Promise<(string | undefined)[]> {
  return Promise.all(objects.map(async (object) => (await h.get(refOf(object))).metadata.uid));
}

/** Puts recorded objects into the cluster, and lets each workload that can start do so before the next. */
export async function plant(h: Harness, objects: readonly KubeObject[]): Promise<void> {
  for (const recorded of objects) {
    const text = JSON.stringify(recorded).replace(
      /<uid of (.+?)>/g,
      (_all, name: string) => uids.get(name) ?? '',
    );
    const object = JSON.parse(text) as KubeObject;
    const ref = refOf(object);
    await write(h, object);
    // A write takes over the fields that it changes, so the managed fields follow in one that changes none.
    const time = new Date().toISOString();
    const managedFields = object.metadata.managedFields?.map((entry) => ({ ...entry, time }));
    await h.edit(ref, { metadata: { managedFields } });
    const live = await h.get(ref);
    expect(managedFieldsOf(live)).toEqual(object.metadata.managedFields);
    uids.set(nameOf(live), live.metadata.uid);
    if (!/^(DaemonSet|Deployment)$/.test(ref.kind) || hasBadImage((object as Workload).spec.template))
      continue;
    await eventually(async () => {
      const { metadata, status } = await h.get<Workload>(ref);
      const ready = status?.numberReady
        ? status.numberReady === status.desiredNumberScheduled
        : status?.readyReplicas;
      return ready && status?.observedGeneration === metadata.generation;
    });
  }
}

/** Expects the history to begin with the recorded revisions, and each of them to give its config. */
export async function expectRevisions(h: Harness, release: Release, name: Revisions): Promise<void> {
  const recorded = release.read(name);
  const { revisions } = await h.json<HistoryReport>(0, 'history');
  expect(revisions.slice(0, recorded.length)).toMatchObject(recorded.map(({ entry }) => entry));
  for (const { entry, config } of recorded) {
    const { stdout } = await h.ok(`config get --show-secrets --revision ${entry.revision}`);
    expect(yaml.load(stdout)).toMatchObject(expectedConfig(release.commit, config));
  }
}

/** For each line of a script, the step of `part` that has the same command. Each step is used once, in order. */
function align(script: readonly Step[], part: readonly Step[]): (Step | undefined)[] {
  const left = [...part];
  return script.map(({ run }) => (left[0]?.run === run ? left.shift() : undefined));
}

/** Whether a release's script has every line of the other's, in the same order and with the same input files. */
function includes(release: Release, other: Release): boolean {
  const part = other.read('script');
  const inputs = readdirSync(other.inputs)
    .filter((name) => name.endsWith('.yaml'))
    .map((name) => `inputs/${name}`);
  return (
    align(release.read('script'), part).filter(Boolean).length === part.length &&
    inputs.every((file) => release.has(file) && release.text(file) === other.text(file))
  );
}

/** The releases whose scripts must be run, each with the other releases for which that run serves too. */
export function scriptRuns(releases: readonly Release[]): { release: Release; others: Release[] }[] {
  const runs: ReturnType<typeof scriptRuns> = [];
  for (const release of releases.toSorted((a, b) => b.read('script').length - a.read('script').length)) {
    const shared = runs.find((run) => includes(run.release, release));
    if (shared) shared.others.push(release);
    else runs.push({ release, others: [] });
  }
  return runs;
}

/**
 * Runs a recorded script, and expects its exit codes, its keys, its metrics and what it did to data.
 * Each line must also give what the `others` recorded for it.
 */
export async function replay(
  h: Harness,
  release: Release,
  script: Script,
  others: readonly Release[] = [],
): Promise<void> {
  const lines = release.read(script);
  const recordings = [release, ...others].map((each) => ({
    commit: each.commit,
    steps: align(lines, each.read(script)),
  }));
  for (const [index, line] of lines.entries()) {
    const { code } = expectedStep(release.commit, line);
    const { stdout } = await h.exits(code, line.run, { cwd: release.inputs });
    for (const { commit, steps } of recordings) {
      const recorded = steps[index];
      if (!recorded) continue;
      const step = expectedStep(commit, recorded);
      const [seen, where] = [observe(step, stdout), `${step.run} of ${commit}`];
      expect.soft(code, where).toBe(step.code);
      for (const part of ['json', 'metrics'] as const)
        expect.soft(difference(step[part] ?? [], seen[part] ?? []), `lost from ${where}`).toEqual([]);
      if (step.data) expect.soft(seen.data, where).toEqual(step.data);
    }
  }
}
