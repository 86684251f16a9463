import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

function notice(directory: string): string {
  const { name, version, license } = JSON.parse(
    readFileSync(join(directory, 'package.json'), 'utf8'),
  ) as Record<'name' | 'version' | 'license', string>;
  const files = readdirSync(directory).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  if (files.length === 0) throw new Error(`${name} is bundled, but ships no licence file.`);
  return [
    `${name} ${version} (${license})`,
    ...files.map((file) => readFileSync(join(directory, file), 'utf8').trim()),
  ].join('\n\n');
}

/** The licence texts of the packages that these bundled files come from. */
export function notices(inputs: readonly string[]): string {
  const directories = new Set(
    inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  return `tasd bundles these packages.\n\n${[...directories]
    .sort()
    .map(notice)
    .join(`\n\n${'-'.repeat(72)}\n\n`)}\n`;
}
