import { findPrograms } from './programs.js';

/** Installs the programs once, before the test files start side by side. */
export default async function install(): Promise<void> {
  await findPrograms();
}
