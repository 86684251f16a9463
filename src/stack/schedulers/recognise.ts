import { all, UsageError } from '../../base/errors.js';
import type { Api } from '../../kube/client/api.js';
import { CONFIG_MAP, DEPLOYMENT } from '../../kube/kinds.js';
import { commandLineOf } from '../../kube/pods.js';
import type { ConfigMap, Workload } from '../../kube/types.js';
import { readSchedulerSettings, type SchedulerSettings } from './settings.js';

export interface Scheduler {
  readonly deployment: Workload;
  readonly settings: SchedulerSettings;
}

function maySchedule({ spec }: Workload): boolean {
  return spec.template.spec.containers.some((container) =>
    /schedul/i.test([container.name, container.image, ...commandLineOf(container)].join(' ')),
  );
}

async function readScheduler(api: Api, deployment: Workload, name: string): Promise<Scheduler[]> {
  const configMap = await api.get<ConfigMap>({
    ...CONFIG_MAP,
    namespace: deployment.metadata.namespace,
    name,
  });
  try {
    const settings = configMap && readSchedulerSettings(configMap);
    return settings ? [{ deployment, settings }] : [];
  } catch (error) {
    // A scheduler whose config does not parse cannot be running.
    if (error instanceof UsageError) return [];
    throw error;
  }
}

/** Every Deployment that runs a scheduler with the NUMA plugin, tasd's or not. */
export async function listSchedulers(api: Api): Promise<Scheduler[]> {
  const candidates = await api.list<Workload>(DEPLOYMENT, { matching: maySchedule });
  const reads = candidates.flatMap((deployment) =>
    (deployment.spec.template.spec.volumes ?? []).flatMap(({ configMap }) =>
      configMap?.name ? readScheduler(api, deployment, configMap.name) : [],
    ),
  );
  return (await all(reads)).flat();
}
