import { VERSION } from '../../base/version.js';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { flag } from '../flags/flag.js';

/** The commit that tasd was built from. The build sets it, to "unknown" outside a git checkout. */
declare const BUILD_COMMIT: string;

export const versionCommand = defineCommand({
  name: 'version',
  helpGroup: 'Other',
  summary: "print tasd's version",
  examples: ['version --full'],
  flags: [flag('--full', '', 'the version and the commit'), flag('--hash', '', 'the commit')],
  groups: [],
  uses: [],
  load: () => Promise.resolve(),

  run(call) {
    const { out } = call.terminal;
    if (call.json) out.json({ version: VERSION, commit: BUILD_COMMIT });
    else
      out.line(call.has('full') ? `${VERSION} ${BUILD_COMMIT}` : call.has('hash') ? BUILD_COMMIT : VERSION);
    return EXIT.done;
  },
});
