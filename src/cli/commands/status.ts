import { uniq } from 'es-toolkit';
import { usageError } from '../../base/errors.js';
import { nameSome } from '../../base/text.js';
import { pathsIn } from '../../config/load.js';
import { metricsOf } from '../../health/metrics.js';
import { serveStatus } from '../../operations/serve.js';
import { runStatus } from '../../operations/status.js';
import { printStatus } from '../../output/status.js';
import { type Call, EXIT } from '../call.js';

export async function run(call: Call): Promise<number> {
  const request = await call.request();
  const choice = {
    pools: call.list('pool'),
    skipKubelets: call.has('skip-kubelets'),
    wait: call.has('wait'),
    from: call.text('from'),
  };
  const address = call.text('serve');
  if (address !== undefined) {
    if (choice.wait || choice.from !== undefined || call.json)
      throw usageError(
        '--serve goes on checking the cluster, and prints no report.',
        'Leave out --wait, --from and --output.',
      );
    const interval = pathsIn(await call.layers()).includes('wait.interval')
      ? request.options.wait.interval
      : undefined;
    await serveStatus(request, { ...choice, address, interval });
    return EXIT.done;
  }
  const report = await runStatus(request, choice);
  const reasons = uniq([...report.errors, ...report.findings].map(({ reason }) => reason));
  const { out } = call.terminal;
  // A snapshot must not pass for a fresh check.
  const time = choice.from === undefined ? Date.now() : null;
  const view = () =>
    call.format === 'prometheus' ? out.write(metricsOf(report, time)) : printStatus(out, report);
  await call.present(report, view, nameSome(reasons, 3) || 'healthy');
  if (report.findings.some(({ severity }) => severity === 'error')) return EXIT.no;
  return report.ok ? EXIT.done : EXIT.failed;
}
