import { type Fields, groupBy } from '../base/data.js';
import { all, refuseIfAny } from '../base/errors.js';
import type { Finding } from '../base/finding.js';
import { nameNodes } from '../base/text.js';
import type { Api } from '../kube/client/api.js';
import { when } from '../kube/client/errors.js';
import type { Run } from '../kube/recorder.js';
import type { Node } from '../kube/types.js';
import { minorOf } from '../kube/version.js';
import type { KubeletConfig } from './config.js';
import { findCpuDriverNodes, readCpuDriverNodes, readZoneCounts } from './hosts.js';
import { obstaclesToFix, pinsCpus, readsTopology, withFix } from './obstacles.js';

/** A running kubelet, and the fields that are to be set in it. */
export interface NodeFix {
  readonly node: Node;
  readonly config: KubeletConfig;
  readonly fragment: Fields;
}

/** Finds the fixes that would stop a kubelet or break its node. `warn` is told what cannot be checked. */
export async function findHarmfulFixes(
  api: Api,
  fixes: readonly NodeFix[],
  warn?: (message: string) => void,
): Promise<Finding[]> {
  const turningOn = (isOn: (config: KubeletConfig) => boolean) =>
    fixes
      .filter(({ config, fragment }) => !isOn(config) && isOn(withFix(config, fragment)))
      .map(({ node }) => node.metadata.name);
  const [pinning, aligning] = [turningOn(pinsCpus), turningOn(readsTopology)];
  const [published, zones] = await all([
    pinning.length > 0 ? readCpuDriverNodes(api).catch(when([403], undefined)) : new Set<string>(),
    aligning.length > 0 ? readZoneCounts(api).catch(when([403], undefined)) : undefined,
  ]);
  const nodes = fixes.map(({ node }) => node);
  const driven = published ?? (await findCpuDriverNodes(api, nodes));
  const uncounted = aligning.filter((name) => !zones?.has(name));
  if (uncounted.length > 0)
    warn?.(
      `Without a NodeResourceTopology to read, tasd cannot count the NUMA zones of ${nameNodes(uncounted)}. With more than 8, a kubelet needs max-allowable-numa-nodes to start.`,
    );

  return fixes.flatMap(({ node: { metadata, status }, config, fragment }) => {
    const { name } = metadata;
    const version = status?.nodeInfo?.kubeletVersion;
    const host = {
      minor: version ? minorOf(version) : undefined,
      zones: zones?.get(name),
      cpuDriver: driven.has(name),
    };
    return obstaclesToFix(config, fragment, host).map((finding) => ({ ...finding, node: name }));
  });
}

export async function refuseHarmfulFixes({ api, recorder }: Run, fixes: readonly NodeFix[]): Promise<void> {
  const found = await findHarmfulFixes(api, fixes, recorder.warn);
  refuseIfAny(
    [...groupBy(found, ({ message }) => message).values()].map((group) => {
      const [[finding], nodes] = [group, group.flatMap(({ node }) => node ?? [])];
      const message = `Nothing was changed, since the fix does not suit ${nameNodes(nodes)}. ${finding.message}`;
      return { ...finding, message, nodes };
    }),
  );
}
