import { expect, test } from 'vitest';
import { type Succession, withQuotas } from '../../../src/engine/plan/quota.js';
import type { PodTrial } from '../../../src/engine/wait/pod-trial.js';
import type { Api } from '../../../src/kube/client/api.js';
import type { Workload } from '../../../src/kube/types.js';
import { object, podSpec, workload } from '../../e2e/objects.js';

const asking = (cpu: string | undefined, more = {}, path = 'ns/rte') =>
  workload('DaemonSet', path, podSpec({ resources: { requests: cpu ? { cpu } : {} } }, more)) as Workload;
const running = (each: Workload): Workload => ({ ...each, status: { currentNumberScheduled: 3 } });
const change = (from: string | undefined, to: string | undefined, more = {}): Succession => ({
  workload: asking(to, more),
  old: [running(asking(from))],
});
const MOVE = { workload: asking('1'), old: [running(asking('1', {}, 'before/rte'))] };
const FEWER_NODES = { nodeSelector: { pool: 'a' } };
const INIT = { initContainers: [{ name: 'first', resources: { requests: { cpu: '1' } } }] };
const SIDECAR = {
  initContainers: [{ name: 'proxy', restartPolicy: 'Always', resources: { requests: { cpu: '1' } } }],
};

/** `requested` is what the server counts for the one pod that is tried. */
type Row = [name: string, Succession[], used: number, limit: number, requested: number, PodTrial['verdict']];

test.each<Row>([
  ['the same pods fill it', [change('1', '1')], 3, 3, 1, 'admitted'],
  ['the same pods fill it by a default', [change(undefined, undefined)], 3, 3, 1, 'admitted'],
  ['the same amount is written another way', [change('1', '1000m', FEWER_NODES)], 3, 3, 1, 'admitted'],
  ['a webhook adds to each pod, and they shrink', [change('1', '500m')], 6, 6, 1.5, 'admitted'],
  ['the larger pods just fit', [change('1', '2')], 3, 6, 2, 'admitted'],
  ['one larger pod fits, but not all', [change('1', '2')], 3, 5, 2, 'refused'],
  ['the old pods fill it, and the new are larger', [change('1', '1500m')], 3, 3, 1.5, 'refused'],
  ['not one new pod fits', [change(undefined, '4')], 3, 3, 4, 'refused'],
  ['other pods have overdrawn it', [change('1', '1')], 8, 5, 1, 'refused'],
  ['two pools grow, and only one fits', [change('1', '2'), change('1', '2')], 6, 10, 2, 'refused'],
  ['one pool grows by what another frees', [change('1', '2'), change('2', '1')], 9, 9, 2, 'admitted'],
  ['the pods move in, and fit', [MOVE], 0, 3, 1, 'admitted'],
  ['the pods move in, and do not fit', [MOVE], 0, 2, 1, 'refused'],
  ['the larger pods may be fewer', [change('1', '2', FEWER_NODES)], 3, 3, 2, 'doubtful'],
  ['the old pods had a default', [change(undefined, '2')], 3, 3, 2, 'doubtful'],
  ['the new pods get an init container that asks for no more', [change('1', '1', INIT)], 3, 3, 1, 'admitted'],
  ['the new pods get a sidecar', [change('1', '1', SIDECAR)], 3, 3, 2, 'doubtful'],
])('a quota is judged where %s', async (_name, successions, used, limit, requested, verdict) => {
  const status = { hard: { 'requests.cpu': `${limit}`, secrets: '0' }, used: { 'requests.cpu': `${used}` } };
  const api = { list: () => Promise.resolve([object('v1', 'ResourceQuota', 'ns/all', { status })]) };
  const text = `exceeded quota: all, requested: requests.cpu=${requested}, used: requests.cpu=${used}, limited: requests.cpu=${limit}`;
  const trial: PodTrial = used + requested > limit ? { verdict: 'refused', text } : { verdict: 'admitted' };
  const [own = MOVE] = successions;
  expect((await withQuotas(api as Pick<Api, 'list'>, trial, own, successions)).verdict).toBe(verdict);
});
