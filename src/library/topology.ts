import { runTopology, type TopologyChoice, type TopologyReport } from '../operations/topology.js';
import type { Options } from './options.js';
import { requestFor } from './request.js';

/** What is used and what is free in each node's NUMA zones. */
export async function topology(options: Options & TopologyChoice = {}): Promise<TopologyReport> {
  return runTopology(requestFor(options), options);
}
