import { topology } from '../../../library/topology.js';
import { printTopology } from '../../views/topology.js';
import { EXIT, type Call } from '../../call.js';

export async function run(call: Call): Promise<number> {
  const report = await topology({ ...(await call.options()), nodes: call.names });
  await call.present(report, () =>
    printTopology(call.terminal.out, report.nodes, call.has('all') || call.args.length > 0),
  );
  return report.ok ? EXIT.done : EXIT.failed;
}
