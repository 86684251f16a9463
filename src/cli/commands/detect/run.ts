import { detect } from '../../../library/detect.js';
import { parsePlatform, type Platform } from '../../../stack/platform/detect.js';
import { type Call, EXIT } from '../../call.js';

/** The predecessor's JSON, which scripts parse. */
function asJson(detected: Platform | undefined, supplied: Platform | undefined) {
  const describe = (field: 'kind' | 'version', unknown: string) => ({
    autoDetected: detected?.[field] ?? unknown,
    userSupplied: supplied?.[field] ?? unknown,
    discovered: (supplied ?? detected)?.[field] ?? unknown,
  });
  return { platform: describe('kind', 'Unknown'), version: describe('version', '') };
}

export async function run(call: Call): Promise<number> {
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
}
