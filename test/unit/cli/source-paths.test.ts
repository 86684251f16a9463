import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

test.each(['architecture', 'contributing', 'formats'])('each source file that %s.md names exists', (page) => {
  const paths = readFileSync(`docs/${page}.md`, 'utf8').match(/(?<=`)[\w-]+(\/[\w.-]+)+\.ts(?=`)/g) ?? [];
  expect(paths.length).toBeGreaterThan(0);
  expect(paths.filter((path) => !existsSync(path) && !existsSync(`src/${path}`))).toEqual([]);
});
