import { uniq } from 'es-toolkit';
import { usageError } from '../../../base/errors.js';
import { nameSome } from '../../../base/text.js';
import { metricsOf } from '../../../check/status/metrics.js';
import { serve, status } from '../../../library/status.js';
import { accessIn, type Layers, pathsIn } from '../../../stack/config/load.js';
import { type Call, EXIT } from '../../call.js';
import { printStatus } from '../../views/status.js';

/** A config file's `wait.enabled` is meant for deploys, and must not hold up a quick check. A flag or --set still wins. */
function withoutWaitOfFiles(layers: Layers): Layers {
  return {
    ...layers,
    overrides: [{ origin: 'status', path: 'wait.enabled', value: false }, ...layers.overrides],
  };
}

export async function run(call: Call): Promise<number> {
  const layers = withoutWaitOfFiles(await call.layers());
  const { wait } = accessIn(layers);
  const [from, address] = [call.each('from'), call.text('serve')];
  const options = { ...(await call.options(layers)), skipKubelets: call.has('skip-kubelets') };
  if (address !== undefined) {
    if (wait.enabled || from !== undefined || call.json)
      throw usageError(
        '--serve goes on checking the cluster, and prints no report.',
        'Leave out --wait, --from and --output.',
      );
    const interval = pathsIn(layers).includes('wait.interval') ? wait.interval : undefined;
    await serve({ ...options, address, interval });
    return EXIT.done;
  }
  if (wait.enabled && from !== undefined)
    throw usageError('A snapshot does not change, so there is nothing to wait for.', 'Leave --wait out.');
  const report = await status(options);
  const reasons = uniq([...report.errors, ...report.findings].map(({ reason }) => reason));
  const { out } = call.terminal;
  // A snapshot must not pass for a fresh check.
  const time = from === undefined ? Date.now() : null;
  const view = () =>
    call.format === 'prometheus' ? out.write(metricsOf(report, time)) : printStatus(out, report);
  await call.present(report, view, nameSome(reasons, 3) || 'healthy');
  if (report.findings.some(({ severity }) => severity === 'error')) return EXIT.no;
  return report.ok ? EXIT.done : EXIT.failed;
}
