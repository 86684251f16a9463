// Kubernetes' integers have 64 bits, and a JavaScript number holds 53. A larger integer is a bigint throughout tasd.
import * as lossless from 'lossless-json';

type Replacer = (key: string, value: unknown) => unknown;

/** Only a text with such a number needs the exact parser, which is several times slower than the native one. */
const LONG_INTEGER = /[:,[]\s*-?\d{16,}\s*[,}\]]/;

/** An integer as a number if that holds it exactly, and else as a bigint. */
export function integer(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** Undefined for text that is no JSON. The parser's own message would quote the text, which may be secret. */
export function parseJson(text: string): unknown {
  const parseNumber = (digits: string) =>
    lossless.isInteger(digits) ? integer(BigInt(digits)) : Number(digits);
  try {
    return LONG_INTEGER.test(text)
      ? lossless.parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue })
      : JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** JSON text. The native writer refuses a bigint, and only then is the slower one used. */
export function toJson(value: unknown, indent?: string, replacer?: Replacer): string {
  try {
    return JSON.stringify(value, replacer, indent);
  } catch {
    return lossless.stringify(value, replacer, indent) ?? '';
  }
}
