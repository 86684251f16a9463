import { runTopology, type TopologyReport } from '../check/topology.js';
import { checkOptions } from './check.js';
import type { TopologyOptions } from './options.js';
import { requestFor } from './request.js';

/** What is used and what is free in each node's NUMA zones. */
export async function topology(options: TopologyOptions = {}): Promise<TopologyReport> {
  checkOptions('topology', options);
  return runTopology(requestFor(options), options);
}
