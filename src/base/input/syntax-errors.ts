import type yaml from 'js-yaml';
import { usageError } from '../errors.js';
import { MAX_DEPTH } from './expansion.js';
import type { Source } from './source.js';

/** How many lines before a syntax error its cause is looked for. */
const STRAY_REACH = 2;

/** What pasting or another format leaves in a file. The parser stumbles only later, and names none of them. */
const STRAYS: [pattern: RegExp, what: string, hint: string][] = [
  [/^ *```/, 'a Markdown code fence', 'Delete the lines with ```.'],
  [/^\s*\/[/*]/, 'a comment in the style of JavaScript', 'Begin a comment with #.'],
  [/^[ -]*([\w./-]+:)?\u00a0/, 'a non-breaking space', 'Type a plain space in its place.'],
];

export function strayError(source: Source, lastLine = STRAY_REACH): Error | undefined {
  const lines = source.text.split('\n', lastLine + 1);
  for (const [pattern, what, hint] of STRAYS) {
    const index = lines.findLastIndex((line) => pattern.test(line));
    if (index >= 0 && index >= lastLine - STRAY_REACH)
      return usageError(`${source.name}:${index + 1}: ${what} is not YAML or JSON.`, hint);
  }
  return undefined;
}

/** The parser's complaint as a cause and a fix. */
export function syntaxError(source: Source, { reason, mark }: yaml.YAMLException): Error {
  const at = mark as yaml.Mark | undefined;
  const place = at ? `${source.name}:${at.line + 1}:${at.column + 1}` : source.name;
  const line = at ? (source.text.split('\n')[at.line] ?? '') : '';
  if (reason.includes('null byte')) {
    return usageError(
      `${place}: a zero byte is not YAML or JSON. The file may be UTF-16 without a byte order mark.`,
      'Save it as UTF-8.',
    );
  }
  // These are the complaints that quote the text, which may be a password.
  if (/\b(alias|tag)\b/.test(reason)) {
    // The parser notices a tag only where its value ends, which may be lines later.
    const lines = source.text.slice(0, at?.position).split('\n');
    const start = lines.findLastIndex((text) => /(^|[\s[{,])[*!]/.test(text)) + 1 || lines.length;
    return usageError(
      `${source.name}:${start}: not valid YAML or JSON (a value that begins with * or ! is read as an alias or a tag).`,
      'Put the value in quotes, or correct the alias or tag.',
    );
  }
  if (reason.includes('maxDepth')) {
    return usageError(`${place}: nested deeper than the limit of ${MAX_DEPTH} levels.`, 'Flatten the file.');
  }
  if (reason.includes('tab') || /^ *\t/.test(line)) {
    return usageError(`${place}: a tab is used for indentation.`, 'Indent with spaces.');
  }
  // The line itself is not quoted: it may hold a credential.
  return (
    strayError(source, at?.line ?? 0) ??
    usageError(`${place}: not valid YAML or JSON (${reason}).`, 'Check the indentation and quotes there.')
  );
}
