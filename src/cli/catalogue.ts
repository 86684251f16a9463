import { audit } from './commands/audit/descriptor.js';
import { completion } from './commands/completion/descriptor.js';
import { config } from './commands/config/descriptor.js';
import { deploy } from './commands/deploy/descriptor.js';
import { detect } from './commands/detect/descriptor.js';
import { diff } from './commands/diff/descriptor.js';
import { explain } from './commands/explain/descriptor.js';
import { history } from './commands/history/descriptor.js';
import { images } from './commands/images/descriptor.js';
import { init } from './commands/init/descriptor.js';
import { maintain } from './commands/maintain/descriptor.js';
import { rbac } from './commands/rbac/descriptor.js';
import { remove } from './commands/remove/descriptor.js';
import { render } from './commands/render/descriptor.js';
import { rollback } from './commands/rollback/descriptor.js';
import { setup } from './commands/setup/descriptor.js';
import { snapshot } from './commands/snapshot/descriptor.js';
import { status } from './commands/status/descriptor.js';
import { topology } from './commands/topology/descriptor.js';
import { validate } from './commands/validate/descriptor.js';
import { verify } from './commands/verify/descriptor.js';
import { version } from './commands/version/descriptor.js';
import type { Descriptor } from './descriptor.js';

/** In the order of the help. */
export const COMMANDS: readonly Descriptor[] = [
  deploy,
  diff,
  rollback,
  history,
  remove,
  init,
  validate,
  maintain,
  setup,
  status,
  verify,
  topology,
  audit,
  explain,
  snapshot,
  render,
  images,
  rbac,
  config,
  detect,
  completion,
  version,
];

export function commandNamed(name: string | undefined): Descriptor | undefined {
  return COMMANDS.find((command) => command.name === name);
}
