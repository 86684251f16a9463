import { VERSION } from '../../../base/version.js';
import { type Call, EXIT } from '../../call.js';

/** Set by the build; "unknown" outside a git checkout. */
declare const BUILD_COMMIT: string;

export function run(call: Call): number {
  const { out } = call.terminal;
  if (call.json) out.json({ version: VERSION, commit: BUILD_COMMIT });
  else out.line(call.has('full') ? `${VERSION} ${BUILD_COMMIT}` : call.has('hash') ? BUILD_COMMIT : VERSION);
  return EXIT.done;
}
