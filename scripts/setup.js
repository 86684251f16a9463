// Makes a fresh clone ready. It runs before any dependency is installed, so it is plain JavaScript.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

if (!existsSync('node_modules/.package-lock.json'))
  execSync('npm ci --include=dev --ignore-scripts --no-global', { stdio: 'inherit' });
execSync('npm run --silent build', { stdio: 'inherit' });
