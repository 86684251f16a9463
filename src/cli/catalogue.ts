import type { Command } from './command.js';
import { auditCommand } from './commands/audit.js';
import { completionCommand } from './commands/completion.js';
import { configCommand } from './commands/config.js';
import { deployCommand } from './commands/deploy.js';
import { detectCommand } from './commands/detect.js';
import { diffCommand } from './commands/diff.js';
import { explainCommand } from './commands/explain.js';
import { historyCommand } from './commands/history.js';
import { imagesCommand } from './commands/images.js';
import { initCommand } from './commands/init.js';
import { maintainCommand } from './commands/maintain.js';
import { rbacCommand } from './commands/rbac.js';
import { removeCommand } from './commands/remove.js';
import { renderCommand } from './commands/render.js';
import { rollbackCommand } from './commands/rollback.js';
import { setupCommand } from './commands/setup.js';
import { snapshotCommand } from './commands/snapshot.js';
import { statusCommand } from './commands/status.js';
import { topologyCommand } from './commands/topology.js';
import { validateCommand } from './commands/validate.js';
import { verifyCommand } from './commands/verify.js';
import { versionCommand } from './commands/version.js';

/** Every command, in the order in which the help lists them. */
export const COMMANDS: readonly Command[] = [
  deployCommand,
  diffCommand,
  rollbackCommand,
  historyCommand,
  removeCommand,
  initCommand,
  validateCommand,
  maintainCommand,
  setupCommand,
  statusCommand,
  verifyCommand,
  topologyCommand,
  auditCommand,
  explainCommand,
  snapshotCommand,
  renderCommand,
  imagesCommand,
  rbacCommand,
  configCommand,
  detectCommand,
  completionCommand,
  versionCommand,
];

export function commandNamed(name: string | undefined): Command | undefined {
  return COMMANDS.find((command) => command.name === name);
}
