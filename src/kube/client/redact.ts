import { escapeRegExp, partition } from 'es-toolkit';
import { isFields } from '../../base/data.js';

/**
 * A value shorter than this is masked only as a whole word.
 * Masking it inside other words would reveal it, since a reader could guess the missing letters.
 */
const SHORTEST_IN_WORD = 4;
const MASK = '***';

function asWord(value: string): string {
  const [before, after] = [/^[a-z\d]/i.test(value), /[a-z\d]$/i.test(value)];
  return `${before ? '(?<![a-zA-Z\\d])' : ''}${escapeRegExp(value)}${after ? '(?![a-zA-Z\\d])' : ''}`;
}

function scalarsIn(value: unknown): string[] {
  if (['string', 'number', 'bigint'].includes(typeof value)) return [String(value)];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(scalarsIn) : [];
}

/**
 * Masks a Secret's values in a message from the server or an admission policy, if the request body `sent` is a Secret.
 */
export function redact(text: string, sent: unknown): string {
  if (!isFields(sent) || sent.kind !== 'Secret') return text;
  const decoded = scalarsIn(sent.data).map((value) => Buffer.from(value, 'base64').toString());
  const values = [...scalarsIn([sent.data, sent.stringData]), ...decoded]
    .flatMap((value) => [value, value.trim(), JSON.stringify(value).slice(1, -1)])
    .filter((value) => value.trim() !== '')
    .sort((a, b) => b.length - a.length);
  const [long, short] = partition(values, (value) => value.length >= SHORTEST_IN_WORD);
  return long
    .reduce((rest, value) => rest.replaceAll(value, MASK), text)
    .replace(/(expected [\w ()]+), got [^]*?(?=\n {2}\.\S+: |$)/g, '$1')
    .replace(/(Invalid value: )"(?:\{|map\[)(?:[^"\\]|\\.)*"/g, '$1"***"')
    .replace(/(invalid character) '.+?'/g, '$1')
    .replace(new RegExp([MASK, ...short].map(asWord).join('|'), 'g'), MASK);
}
