import type yaml from 'js-yaml';
import { usageError } from '../errors.js';
import { MAX_DEPTH } from './expansion.js';
import type { Source } from './source.js';

/** How many lines before a syntax error are searched for foreign syntax. */
const LINES_BEFORE_ERROR = 2;

/**
 * Text that is not YAML, and that gets into a file by pasting or from another format. The parser fails only on a
 * later line, and its message does not name the cause.
 */
const FOREIGN_SYNTAX: [pattern: RegExp, what: string, hint: string][] = [
  [/^ *```/, 'a Markdown code fence', 'Delete the lines with ```.'],
  [/^\s*\/[/*]/, 'a comment in the style of JavaScript', 'Begin a comment with #.'],
  [/^[ -]*([\w./-]+:)?\u00a0/, 'a non-breaking space', 'Type a plain space in its place.'],
];

/** An error for foreign syntax in `lastLine` (counted from 0) or in the lines just before it, if there is any. */
export function foreignSyntaxError(source: Source, lastLine = LINES_BEFORE_ERROR): Error | undefined {
  const lines = source.text.split('\n', lastLine + 1);
  for (const [pattern, what, hint] of FOREIGN_SYNTAX) {
    const index = lines.findLastIndex((line) => pattern.test(line));
    if (index >= 0 && index >= lastLine - LINES_BEFORE_ERROR)
      return usageError(`${source.name}:${index + 1}: ${what} is not YAML or JSON.`, hint);
  }
  return undefined;
}

/** Turns an error of the YAML parser into a UsageError with a cause and a fix. */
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
  // The parser's messages about aliases and tags quote the value, which may be a password. So they are replaced.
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
    foreignSyntaxError(source, at?.line ?? 0) ??
    usageError(`${place}: not valid YAML or JSON (${reason}).`, 'Check the indentation and quotes there.')
  );
}
