// Kubernetes' integers have 64 bits, and a JavaScript number holds 53. A larger integer is a bigint throughout tasd.
import * as lossless from 'lossless-json';

type Replacer = (key: string, value: unknown) => unknown;

/** Matches an integer of 16 digits or more. Only then is the lossless parser used, since it is several times slower. */
const LONG_INTEGER = /[:,[]\s*-?\d{16,}\s*[,}\]]/;

/** An integer as a number if that holds it exactly, and else as a bigint. */
export function integer(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** Parses JSON, or returns undefined if it is invalid. The parser's error is dropped, since it may quote a secret. */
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

/** Writes JSON. The slower lossless writer is used only if JSON.stringify throws, as it does for a bigint. */
export function toJson(value: unknown, indent?: string, replacer?: Replacer): string {
  try {
    return JSON.stringify(value, replacer, indent);
  } catch {
    return lossless.stringify(value, replacer, indent) ?? '';
  }
}
