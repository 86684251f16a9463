// Builds the package when npm packs it or installs it from git. Plain JavaScript, like setup.js.
import { execSync } from 'node:child_process';
import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

/**
 * For a global install from git, npm links the package to its temporary clone, unpacks through
 * that link, and deletes the clone. With a folder in the link's place, the files stay.
 */
function replaceLinkToClone() {
  const installed = join(execSync('npm root --global', { encoding: 'utf8' }).trim(), 'tasd');
  if (!existsSync(installed) || realpathSync(installed) !== realpathSync('.')) return;
  unlinkSync(installed);
  mkdirSync(installed);
}

await import('./setup.js');
execSync('npm run --silent build:types', { stdio: 'inherit' });
// npm sets this variable only while it prepares a clone of its own.
if (process.env._PACOTE_NO_PREPARE_) replaceLinkToClone();
