import { rmSync, writeFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { codeOf, failure } from '../../base/errors.js';

const PATIENCE_MS = 5000;

/** Does `work` under the lock file that kubectl takes before it rewrites a kubeconfig. */
export async function withFileLock(path: string, work: () => Promise<void>): Promise<void> {
  const lock = `${path}.lock`;
  for (const started = performance.now(); ; await setTimeout(50, true)) {
    try {
      writeFileSync(lock, '', { flag: 'wx', mode: 0 });
      break;
    } catch (error) {
      // If the lock file cannot be made at all, kubectl cannot write the kubeconfig either, so no lock is needed.
      if (codeOf(error) !== 'EEXIST') return work();
      if (performance.now() - started > PATIENCE_MS)
        throw failure(
          'KubeconfigLocked',
          `The kubeconfig cannot be updated, since ${lock} exists.`,
          'If no kubectl is running, delete that file.',
        );
    }
  }
  try {
    await work();
  } finally {
    rmSync(lock, { force: true });
  }
}
