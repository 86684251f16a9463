import type { Platform } from '../../stack/platform/detect.js';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { flag } from '../flags/flag.js';
import { READING } from '../flags/shared.js';
import { CONNECTION } from '../uses.js';

/** The platform in the JSON format of k8stopologyawareschedwg/deployer, which existing scripts parse. */
function asJson(detected: Platform | undefined, supplied: Platform | undefined) {
  const describe = (field: 'kind' | 'version', unknown: string) => ({
    autoDetected: detected?.[field] ?? unknown,
    userSupplied: supplied?.[field] ?? unknown,
    discovered: (supplied ?? detected)?.[field] ?? unknown,
  });
  return { platform: describe('kind', 'Unknown'), version: describe('version', '') };
}

export const detectCommand = defineCommand({
  name: 'detect',
  helpGroup: 'Other',
  summary: "print the cluster's platform and version",
  examples: ['detect', 'detect --control-plane'],
  flags: [flag('--control-plane', '', 'count the control-plane nodes')],
  groups: READING,
  uses: [...CONNECTION, 'cluster.platform'],
  load: async () => ({
    ...(await import('../../check/detect.js')),
    ...(await import('../../stack/platform/detect.js')),
  }),

  async run(call, { detect, parsePlatform }) {
    const { out } = call.terminal;
    const given = (await call.config()).cluster.platform;
    const supplied = given === undefined ? undefined : parsePlatform(given);
    const counting = call.has('control-plane');
    const report =
      supplied && !counting ? undefined : await detect({ ...(await call.options()), controlPlane: counting });
    const platform = supplied ?? report?.platform;
    if (report && !report.ok) await call.present(report, () => undefined);
    else if (call.json)
      out.json(counting ? { nodeCount: report?.controlPlaneNodes } : asJson(report?.platform, supplied));
    else
      out.line(
        counting
          ? `nodes=${report?.controlPlaneNodes ?? 0}`
          : `${platform?.kind ?? ''}:${platform?.version ?? ''}`,
      );
    return report?.ok === false ? EXIT.failed : EXIT.done;
  },
});
