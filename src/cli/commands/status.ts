import { uniq } from 'es-toolkit';
import { usageError } from '../../base/errors.js';
import { nameSome } from '../../base/text.js';
import type { Layers } from '../../stack/config/load.js';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { from, pool, skipKubelets } from '../flags/common.js';
import { flag } from '../flags/flag.js';
import { READING } from '../flags/shared.js';
import { CONNECTION } from '../uses.js';

/**
 * Turns off a config file's `wait.enabled`, which is meant for deploys and must not hold up a quick check.
 * A flag or --set can still turn it on.
 */
function withoutWaitOfFiles(layers: Layers): Layers {
  return layers.withOverrides({ origin: 'status', path: 'wait.enabled', value: false }, ...layers.overrides);
}

export const statusCommand = defineCommand({
  name: 'status',
  helpGroup: 'Check and explain',
  summary: 'say whether the installed stack works',
  details: 'Exits 3 if it does not, or if nothing is installed.',
  examples: ['status', 'status --wait', 'status -o prometheus', 'status --serve :9090 --skip-kubelets'],
  flags: [
    pool,
    from,
    skipKubelets,
    flag('--serve ADDRESS', '', 'serve metrics there, such as :9090, checking every 30s or --wait-interval', {
      single: true,
    }),
  ],
  groups: ['Waiting', ...READING],
  uses: [...CONNECTION, 'wait.enabled', 'wait.interval'],
  otherFormat: 'prometheus',
  emptyReport: { components: [], findings: [] },
  negativeOutcome: 'broken',
  preloaded: true,
  load: async () => ({
    ...(await import('../../check/status.js')),
    ...(await import('../../check/serve.js')),
    ...(await import('../../check/status/metrics.js')),
    ...(await import('../views/status.js')),
  }),
  fleet: ({ STATUS_OPTIONS }) => STATUS_OPTIONS,

  async run(call, { status, serve, metricsOf, printStatus }) {
    const layers = withoutWaitOfFiles(await call.layers());
    const { wait } = layers.access;
    const [from, address] = [call.each('from'), call.text('serve')];
    const options = { ...(await call.options()), config: layers, skipKubelets: call.has('skip-kubelets') };
    if (address !== undefined) {
      if (wait.enabled || from !== undefined || call.json)
        throw usageError(
          '--serve goes on checking the cluster, and prints no report.',
          'Leave out --wait, --from and --output.',
        );
      const interval = layers.paths.includes('wait.interval') ? wait.interval : undefined;
      await serve({ ...options, address, interval });
      return EXIT.done;
    }
    if (wait.enabled && from !== undefined)
      throw usageError('A snapshot does not change, so there is nothing to wait for.', 'Leave --wait out.');
    const report = await status(options);
    const reasons = uniq([...report.errors, ...report.findings].map(({ reason }) => reason));
    const { out } = call.terminal;
    // The metrics of a snapshot get no time, so that they do not pass for a fresh check.
    const time = from === undefined ? Date.now() : null;
    const view = () =>
      call.format === 'prometheus' ? out.write(metricsOf(report, time)) : printStatus(out, report);
    await call.present(report, view, nameSome(reasons, 3) || 'healthy');
    if (report.findings.some(({ severity }) => severity === 'error')) return EXIT.no;
    return report.ok ? EXIT.done : EXIT.failed;
  },
});
