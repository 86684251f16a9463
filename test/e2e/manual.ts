import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../cluster/run.js';

/** The code blocks of one language on a page of the manual. */
export function blocks(page: string, language: string): string[] {
  const text = readFileSync(join(ROOT, 'docs', `${page}.md`), 'utf8');
  return [...text.matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, 'gm'))].map(
    ([, code = '']) => code,
  );
}
