import { countBy } from 'es-toolkit';
import { verify } from '../../../library/verify.js';
import { type Call, EXIT } from '../../call.js';
import { printProofs } from '../../views/proofs.js';

export async function run(call: Call): Promise<number> {
  const report = await verify({
    ...(await call.options()),
    nodes: call.names,
    all: call.has('all'),
    probeImage: call.text('probe-image'),
    namespace: call.text('namespace'),
  });
  const outcomes = countBy(report.nodes, ({ outcome }) => outcome);
  await call.present(
    report,
    () => printProofs(call.terminal.out, report.nodes),
    Object.entries(outcomes)
      .map(([outcome, n]) => `${n} ${outcome}`)
      .join(', '),
  );
  return 'misaligned' in outcomes ? EXIT.no : report.ok ? EXIT.done : EXIT.failed;
}
