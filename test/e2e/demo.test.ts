import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, run } from '../cluster/run.js';

test('the demo runs, and prints what the README shows', async () => {
  const { code, stdout, stderr } = await run(process.execPath, ['--import', 'tsx', 'test/cluster/demo.ts'], {
    cwd: ROOT,
    env: { ...process.env, FORCE_COLOR: '0' },
  });
  expect(code, stderr).toBe(0);
  const [, shown] = /^```console\n([^]*?)^```/m.exec(readFileSync(join(ROOT, 'README.md'), 'utf8')) ?? [];
  expect(shown).toContain('$ tasd explain');
  // The scheduler's version follows the control plane's.
  const unversioned = (text = '') => text.replace(/^scheduler +v\S+/m, 'scheduler');
  expect(unversioned(stdout)).toContain(unversioned(shown));
});
