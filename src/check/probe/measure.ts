// Measures the running containers of some pods on one node.

import { chunk } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { failure, findingsOf, isExpected } from '../../base/errors.js';
import type { Problem } from '../../base/finding.js';
import { sentence } from '../../base/text.js';
import { deadline } from '../../base/time.js';
import { followExisting, waitFor } from '../../engine/wait/wait.js';
import type { Api } from '../../kube/client/api.js';
import { POD } from '../../kube/kinds.js';
import { isWindows } from '../../kube/nodes.js';
import { isTrue } from '../../kube/objects.js';
import type { Run, WritingRun } from '../../kube/recorder.js';
import type { Node, Pod } from '../../kube/types.js';
import type { PodRecord } from '../../stack/snapshot/pod-index.js';
import type { Measurements } from '../audit/measured-check.js';
import type { MeasuredContainer } from '../audit/verdict.js';
import { type Cpuset, type MeasureSettings, measuringPod, parseCgroups } from './cgroups.js';
import { lastingTroubleFinder, removeProbe, sendProbe } from './life-cycle.js';

interface RunningContainer {
  readonly pod: PodRecord;
  readonly name: string;
  readonly id: string;
}

const pathOf = ({ namespace = '', name }: { namespace?: string; name: string }) => `${namespace}/${name}`;

const AGAIN = 'Run the command again.';

async function runningContainers(
  api: Api,
  node: string,
  pods: readonly PodRecord[],
): Promise<RunningContainer[]> {
  const byName = new Map(pods.map((pod) => [pathOf(pod), pod]));
  const recordOf = ({ metadata }: Pod) => byName.get(pathOf(metadata));
  const live = await api.list<Pod>(POD, {
    fields: `spec.nodeName=${node}`,
    matching: (pod) => !!recordOf(pod),
  });
  return live.flatMap((each) =>
    [...(each.status?.initContainerStatuses ?? []), ...(each.status?.containerStatuses ?? [])].flatMap(
      ({ name, state, containerID = '' }) => {
        const [pod, id] = [recordOf(each), /:\/\/([\w-]+)$/.exec(containerID)?.[1]];
        return pod && id && state?.running ? { pod, name, id } : [];
      },
    ),
  );
}

async function awaitOutput(run: Run, sent: Pod): Promise<string> {
  let output = '';
  const findTrouble = lastingTroubleFinder();
  await waitFor(run, `Node ${sent.spec?.nodeName ?? ''}`, (informer) => {
    const current = followExisting(informer, sent);
    return () => {
      const pod = current();
      const ended = pod.status?.containerStatuses?.[0]?.state?.terminated;
      output = ended?.message ?? '';
      if (ended?.exitCode === 0 && output) return undefined;
      if (ended ?? pod.status?.phase === 'Failed') {
        const cause = pod.status?.message ?? (output || 'it reported nothing');
        throw failure(
          'NotMeasured',
          `The measuring pod failed: ${sentence(cause)}`,
          'Its image needs sh, cat, find and grep.',
        );
      }
      const trouble = findTrouble(pod);
      if (trouble)
        throw failure(
          'NotMeasured',
          `The measuring pod never ran: ${sentence(trouble.message)}`,
          trouble.hint,
        );
      return { status: 'measuring' };
    };
  });
  return output;
}

/**
 * Reads the containers' cpusets with a measuring pod. A termination message holds only 4 KiB, so if the report is cut
 * off, each half of the containers gets a pod of its own.
 */
async function readCpusets(
  run: WritingRun,
  settings: MeasureSettings,
  node: string,
  running: readonly RunningContainer[],
): Promise<(Cpuset | undefined)[]> {
  const sent = await sendProbe(
    run.api,
    measuringPod(
      settings,
      node,
      running.map(({ id }) => id),
    ),
  );
  const report = parseCgroups(await awaitOutput(run, sent).finally(() => removeProbe(run, sent)));
  if (report instanceof Map) return running.map((_container, index) => report.get(index));
  if (report === 'cgroup v1')
    throw failure('NotMeasured', 'It has cgroup v1, and tasd reads only v2.', 'Leave --measure out for it.');
  if (running.length === 1)
    throw failure(
      'NotMeasured',
      'The report of the measuring pod is not whole.',
      'Check that its image has a POSIX sh.',
    );
  const cpusets = [];
  for (const half of chunk(running, Math.ceil(running.length / 2)))
    cpusets.push(...(await readCpusets(run, settings, node, half)));
  return cpusets;
}

async function measure(
  run: WritingRun,
  settings: MeasureSettings,
  node: Node,
  pods: readonly PodRecord[],
): Promise<Measurements> {
  const { name } = node.metadata;
  if (isWindows(node)) throw failure('NotMeasured', 'It runs Windows.', 'Leave the node out.');
  if (!isTrue(node, 'Ready')) throw failure('NotMeasured', 'It is NotReady.', 'Repair it.');
  const running = await runningContainers(run.api, name, pods);
  const cpusets = running.length > 0 ? await readCpusets(run, settings, name, running) : [];
  const byPod = groupBy(
    running.map((container, index) => ({ ...container, cpuset: cpusets[index] })),
    ({ pod }) => pathOf(pod),
  );
  return new Map<PodRecord, MeasuredContainer[] | Problem>(
    pods.map((pod) => {
      const own = byPod.get(pathOf(pod)) ?? [];
      const containers = own.flatMap((each) =>
        each.cpuset ? { pod: pod.name, name: each.name, node: name, ...each.cpuset } : [],
      );
      const missing = pod.shape.demand.containers.find(
        (wanted) => wanted.role !== 'init container' && !containers.some((each) => each.name === wanted.name),
      );
      if (!missing) return [pod, containers];
      const cause = own.some((each) => each.name === missing.name)
        ? 'has no cgroup that tasd can find'
        : 'is not running';
      return [
        pod,
        { reason: 'NotMeasured', message: `container ${missing.name} of ${pod.name} ${cause}`, hint: AGAIN },
      ];
    }),
  );
}

/**
 * Measures the pods on one node. If the node cannot be measured, each pod gets the problem as its result, so that the
 * audit of the other nodes goes on.
 */
export async function measureNode(
  run: WritingRun,
  settings: MeasureSettings,
  node: Node,
  pods: readonly PodRecord[],
  timeout: string,
): Promise<Measurements> {
  try {
    return await measure({ ...run, api: run.api.until(deadline(timeout)) }, settings, node, pods);
  } catch (error) {
    run.api.signal.throwIfAborted();
    if (!isExpected(error)) throw error;
    const { reason = '', message = '', hint = AGAIN } = findingsOf(error)[0] ?? {};
    const problem = { reason, message: `${node.metadata.name} was not measured. ${message}`, hint };
    return new Map(pods.map((pod) => [pod, problem]));
  }
}
