import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { findingsOf, UsageError } from '../../src/base/errors.js';
import { readKubeletFiles } from '../../src/kubelet/files.js';
import type { KubeletFile } from '../../src/kubelet/layers.js';

/** A scratch folder for one test file, and a function that writes into it. */
export function scratch(): {
  folder: string;
  file: (content: string | Buffer | object, name?: string) => string;
} {
  const folder = mkdtempSync(join(tmpdir(), 'tasd-'));
  let files = 0;
  afterAll(() => rmSync(folder, { recursive: true }));
  const file = (content: string | Buffer | object, name = `file-${files++}.yaml`) => {
    writeFileSync(
      join(folder, name),
      typeof content === 'string' || content instanceof Buffer ? content : JSON.stringify(content),
    );
    return join(folder, name);
  };
  return { folder, file };
}

/** The text of the UsageError that `work` must end in. */
export async function complaint(work: Promise<unknown>): Promise<string> {
  const outcome = await work.then(
    () => new Error('It was accepted.'),
    (error: unknown) => error,
  );
  if (!(outcome instanceof UsageError)) throw outcome;
  return findingsOf(outcome)
    .map(({ message, hint }) => `${message} ${hint}`)
    .join('\n');
}

/** The settings of the only kubelet in a file. */
export async function kubeletIn(path: string) {
  const [{ config }] = (await readKubeletFiles([path])) as [KubeletFile];
  return config;
}
