import { all } from '../../base/problem.js';
import { nameNodes, sentence } from '../../base/text.js';
import { incompatibility, TOPOLOGY_CRD } from '../../components/api.js';
import { versionOf } from '../../components/parts/images.js';
import { readMember } from '../../engine/plan/change-set.js';
import type { Inventory } from '../../engine/state/inventory.js';
import { describeOwner, ownerOf } from '../../engine/state/ownership.js';
import { diagnosePod, summarise, type Trouble } from '../../engine/wait/diagnosis.js';
import { desiredPods, readiness } from '../../engine/wait/readiness.js';
import type { Api } from '../../kube/client/api.js';
import { DAEMON_SET, is, isWorkload, TOPOLOGY } from '../../kube/kinds.js';
import { describe, isTrue, keyOf, type KubeObject } from '../../kube/objects.js';
import { listPods, nodeOf } from '../../kube/pods.js';
import type { Crd } from '../../kube/types.js';
import { isScheduler } from '../../stack/schedulers/cache.js';
import { updaterIn } from '../../stack/updaters/recognise.js';
import { fault, type Finding } from './nodes.js';

export interface ComponentStatus {
  readonly name: string;
  /** Its image's tag, or for the API the version that is served. */
  readonly version: string;
  readonly ready: boolean;
  readonly message: string;
}

export interface ComponentHealth {
  readonly status: ComponentStatus;
  readonly findings: readonly Finding[];
}

const API_VERSION = TOPOLOGY.apiVersion.split('/')[1] ?? '';

async function unreadiness(api: Api, object: KubeObject, redeploy: string): Promise<Finding[]> {
  const { state, message } = readiness(object);
  if (isWorkload(object) && state === 'ready' && desiredPods(object) === 0) {
    return [
      fault(
        'NoPods',
        `${describe(object)} has no pods.`,
        'Check its node selector, tolerations or replicas.',
      ),
    ];
  }
  if (state === 'ready') return [];
  const perNode = is(object, DAEMON_SET);
  const troubles = new Map<string, Trouble>();
  for (const pod of isWorkload(object) ? await listPods(api, object) : []) {
    const trouble = isTrue(pod, 'Ready') ? undefined : diagnosePod(pod, [], {});
    if (trouble) troubles.set((perNode ? nodeOf(pod) : undefined) ?? pod.metadata.name, trouble);
  }
  const causes = summarise(object, troubles, perNode).map(({ reason, message: cause, hint }) =>
    fault(reason, cause, hint),
  );
  return [
    fault(
      'NotReady',
      `${describe(object)} is not ready: ${sentence(message)}`,
      `${redeploy} It waits, and says what holds it up.`,
    ),
    ...causes,
  ];
}

function unfinished({ component, content: { canary, removing } }: Inventory): Finding[] {
  if (removing)
    return [
      fault(
        'UnfinishedRemoval',
        `The removal of ${component} is unfinished.`,
        `Run "tasd remove ${component} --wait".`,
      ),
    ];
  const hint = 'Run the same "tasd deploy --canary" again to finish or undo it, or deploy the old config.';
  return canary
    ? [
        fault(
          'UnfinishedCanary',
          `A canary of ${component} on ${nameNodes(canary.nodes)} is unfinished.`,
          hint,
        ),
      ]
    : [];
}

/** Checks that all that tasd applied for a component is there and ready. */
export async function componentHealth(api: Api, inventory: Inventory): Promise<ComponentHealth> {
  const { component, content } = inventory;
  const redeploy = `Run "tasd deploy ${component} --wait" with the same config.`;
  const members = await all(
    content.members.map(async (ref) => ({ ref, live: await readMember({ api }, ref) })),
  );
  const checks = members.map(async ({ ref, live }) => {
    if (!live) return [fault('Missing', `${describe(ref)} is missing.`, redeploy)];
    return ownerOf(live)
      ? unreadiness(api, live, redeploy)
      : [
          fault(
            'Missing',
            `${describe(ref)} now belongs to ${describeOwner(live)}.`,
            `${redeploy} It needs --adopt.`,
          ),
        ];
  });
  const findings = [...unfinished(inventory), ...(content.removing ? [] : (await all(checks)).flat())];
  const main = members.flatMap(({ live }) =>
    live && (updaterIn(live) ?? (isScheduler(live) || keyOf(live) === keyOf(TOPOLOGY_CRD))) ? [live] : [],
  );
  const versions = main.map((live) =>
    isWorkload(live) ? versionOf(live.spec.template.spec.containers[0]?.image ?? '') : API_VERSION,
  );
  const message = main.map((live) => readiness(live).message).join(', ') || 'missing';
  return {
    status: { name: component, version: versions[0] ?? '', ready: findings.length === 0, message },
    findings,
  };
}

/** The CRD, where it is someone else's. */
export async function borrowedApiHealth(api: Api): Promise<ComponentHealth> {
  const live = await api.get<Crd>(TOPOLOGY_CRD);
  const cause = live ? incompatibility(live) : 'it is missing';
  const findings = cause
    ? [fault('Missing', `${describe(TOPOLOGY_CRD)} is unusable: ${cause}.`, 'Run "tasd deploy api".')]
    : [];
  const message = live && !cause ? `belongs to ${describeOwner(live)}` : 'missing';
  return { status: { name: 'api', version: live ? API_VERSION : '', ready: !cause, message }, findings };
}
