import { isFields } from '../../base/data.js';

/** Anything shorter would match all over the server's own words. */
const SHORTEST_VALUE = 4;

function scalarsIn(value: unknown): string[] {
  if (typeof value === 'string' || typeof value === 'number') return [String(value)];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(scalarsIn) : [];
}

/** What the server or an admission policy says about a request, without the values if it sent a Secret. */
export function redact(text: string, sent: unknown): string {
  if (!isFields(sent) || sent.kind !== 'Secret') return text;
  const decoded = scalarsIn(sent.data).map((value) => Buffer.from(value, 'base64').toString());
  const values = [...scalarsIn([sent.data, sent.stringData]), ...decoded]
    .flatMap((value) => [value, value.trim(), JSON.stringify(value).slice(1, -1)])
    .filter((value) => value.length >= SHORTEST_VALUE)
    .sort((a, b) => b.length - a.length);
  return values
    .reduce((rest, value) => rest.replaceAll(value, '***'), text)
    .replace(/(expected [\w ()]+), got [^]*?(?=\n {2}\.\S+: |$)/g, '$1')
    .replace(/(Invalid value: )"(?:\{|map\[)(?:[^"\\]|\\.)*"/g, '$1"***"')
    .replace(/(invalid character) '.+?'/g, '$1');
}
