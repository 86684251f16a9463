import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findPrograms } from './programs.js';
import { installTools } from './tools.js';

/** Installs the programs once, before the test files start side by side. */
export default async function install(): Promise<() => void> {
  await findPrograms();
  // The real kubelet's tests have no network, and no use for the tools.
  if (!process.env.TASD_TEST_FOLDER) process.env.PATH = await installTools();

  // A worker's last control plane dies with it, and cannot remove its own folder.
  const scratch = (process.env.TMPDIR = mkdtempSync(join(tmpdir(), 'tasd-')));
  return () => {
    rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
  };
}
