import { topology } from '../../../library/topology.js';
import { type Call, EXIT } from '../../call.js';
import { printTopology } from '../../views/topology.js';

export async function run(call: Call): Promise<number> {
  const report = await topology({ ...(await call.options()), nodes: call.names });
  await call.present(report, () =>
    printTopology(call.terminal.out, report.nodes, call.has('all') || call.args.length > 0),
  );
  return report.ok ? EXIT.done : EXIT.failed;
}
