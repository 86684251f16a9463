import { milliseconds } from '../base/time.js';
import { DEFAULT_LEASE } from '../components/parts/scheduler-configuration.js';
import type { Config } from '../config/config.js';
import { cacheIsOn } from '../config/consistency.js';
import type { RolloutRules, Rules } from '../engine/model.js';
import { is, LEASE, MACHINE_CONFIG, TOPOLOGY } from '../kube/kinds.js';
import { managersOf } from '../kube/objects.js';
import type { Workload } from '../kube/types.js';
import { MachinePools } from './machine-pools.js';
import { isInherited, vouchedFor } from './predecessor.js';
import { awaitTopologies, isScheduler } from './schedulers/cache.js';
import { flagOf, isLeftByOther, slimTopology, updaterIn, writerOf } from './updaters/recognise.js';
import { sweepTopologies } from './updaters/topologies.js';
import { handback } from './updaters/transition.js';

function rolloutRules(workload: Workload): RolloutRules {
  const updater = updaterIn(workload);
  if (!updater) return {};
  const period = flagOf(workload, 'sleep-interval') ?? '60s';
  return {
    // RTE sets its gates after each scan, and may lose one write to the kubelet.
    gatePatienceMs: 2 * (milliseconds(period) || 10_000) + 5000,
    hints: {
      mount:
        "Pass the kubelet's root directory with --kubelet-dir, or its configuration file with --kubelet-config-path.",
      gate: "RTE sets the gates once it has reached the kubelet's socket (see --kubelet-dir) and written to the API server (see its RBAC and network policies).",
      lacking: `The updater writes its first object within ${period}. If none comes, read its log: kubectl logs -n ${workload.metadata.namespace ?? ''} daemonset/${workload.metadata.name}`,
    },
    followNodes(informer) {
      const topologies = informer.follow(TOPOLOGY, { metadataOnly: true, slim: slimTopology });
      return (node) => {
        const topology = topologies.get(node);
        return topology && !isLeftByOther(topology, updater) ? undefined : 'no NodeResourceTopology yet';
      };
    },
  };
}

/** The rules of the topology-aware stack, for one run of the engine. */
export function stackRules(
  config: Config,
  options: { preview?: boolean; keepTopology?: boolean } = {},
): Rules {
  const { preview = false, keepTopology = false } = options;
  const pools = new MachinePools();
  return {
    inherited: (live, others = []) => isInherited(live) || vouchedFor(live, others),
    residue: (live) =>
      is(live, TOPOLOGY)
        ? writerOf(live) !== undefined
        : is(live, LEASE) &&
          (live.metadata.name === DEFAULT_LEASE || managersOf(live).includes('kube-scheduler')),
    displaces: (wanted, old) => updaterIn(wanted) !== undefined && updaterIn(old) !== undefined,
    handback,
    async gate(run, object) {
      if (is(object, MACHINE_CONFIG)) await pools.remember(run, object);
      if (!cacheIsOn(config) || !isScheduler(object)) return object;
      return awaitTopologies(run, object, {
        allowEmpty: config.deploy.allowEmpty,
        maxUnready: config.wait.maxUnready,
      });
    },
    rollout: rolloutRules,
    async settle(run, object, state) {
      if (is(object, MACHINE_CONFIG)) await pools.follow(run, object, state);
    },
    sweep: (run, removal) => sweepTopologies(run, removal, { keepTopology, preview }),
  };
}
