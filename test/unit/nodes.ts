import { documentOf } from '../../src/base/input/documents.js';
import type { Node, Taint } from '../../src/kube/types.js';
import { type KubeletConfig, readKubeletConfig } from '../../src/kubelet/config.js';
import { object } from '../e2e/objects.js';

/** Some nodes that are alike. */
export interface NodeGroup {
  readonly count?: number;
  readonly labels?: Record<string, string>;
  /** Each as KEY[=VALUE][:EFFECT]. */
  readonly taints?: readonly string[];
  /** The kubelet's POLICY[/SCOPE]. With `silent`, the kubelet does not answer. */
  readonly policy?: string;
  readonly version?: string;
}

function taintOf(text: string): Taint {
  const [, key = '', value, effect = 'NoSchedule'] = /^([^=:]+)(?:=([^:]*))?(?::(.*))?$/.exec(text) ?? [];
  return { key, value, effect };
}

/** Ready nodes named GROUP-0, GROUP-1 and so on, with their kubelets. */
export function clusterOf(groups: Readonly<Record<string, NodeGroup>>) {
  const kubelets = new Map<string, KubeletConfig>();
  const nodes = Object.entries(groups).flatMap(
    ([group, { count = 1, labels, taints = [], policy = 'single-numa-node', version = 'v1.34.3' }]) => {
      const [topologyManagerPolicy, topologyManagerScope = 'container'] = policy.split('/');
      const kubelet = readKubeletConfig(
        documentOf({ topologyManagerPolicy, topologyManagerScope }, () => 'configz'),
      );
      return Array.from({ length: count }, (_item, index): Node => {
        const name = `${group}-${index}`;
        if (policy !== 'silent') kubelets.set(name, kubelet);
        const status = {
          conditions: [{ type: 'Ready', status: 'True' }],
          nodeInfo: { kubeletVersion: version },
        };
        const usual = {
          'kubernetes.io/hostname': name,
          'kubernetes.io/os': 'linux',
          'kubernetes.io/arch': 'amd64',
        };
        return object(
          'v1',
          'Node',
          name,
          { spec: { taints: taints.map(taintOf) }, status },
          { labels: { ...usual, ...labels } },
        );
      });
    },
  );
  return { nodes, kubelets };
}
