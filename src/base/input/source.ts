import { getStreamAsBuffer, MaxBufferError } from 'get-stream';
import { createReadStream } from 'node:fs';
import { codeOf, messageOf, usageError } from '../errors.js';

/** Decoded input, and what to call it in an error. */
export interface Source {
  readonly name: string;
  readonly text: string;
}

export const MIB = 2 ** 20;
export const DEFAULT_LIMIT = 4 * MIB;
/** `TextDecoder` does not choose the encoding from a byte order mark by itself. */
const BYTE_ORDER_MARKS: Record<string, string> = { fffe: 'utf-16le', feff: 'utf-16be' };
const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission is denied',
};

function decode(name: string, bytes: Buffer): string {
  const encoding = BYTE_ORDER_MARKS[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n');
  } catch {
    throw usageError(`${name} is neither UTF-8 nor UTF-16 with a byte order mark.`, 'Save it as UTF-8.');
  }
}

async function read(path: string, limit: number): Promise<Source> {
  const name = path === '-' ? 'stdin' : path;
  const stream = path === '-' ? process.stdin : createReadStream(path);
  const bytes = await getStreamAsBuffer(stream, { maxBuffer: limit }).catch((error: unknown) => {
    if (error instanceof MaxBufferError)
      throw usageError(
        `${name} is larger than the limit of ${Math.round(limit / MIB)} MiB.`,
        'Check that it is the right file.',
      );
    throw usageError(`Cannot read ${name}: ${CAUSES[codeOf(error)] ?? messageOf(error)}.`, 'Check the path.');
  });
  return { name, text: decode(name, bytes) };
}

/** The content of stdin. It is cached, since stdin can be read only once and each cluster of a fleet asks for it. */
let stdin: Promise<Source> | undefined;

/** Reads a file, or stdin for `-`, whatever its byte order mark and line ends. Stops at `limit` bytes. */
export function readSource(path: string, limit = DEFAULT_LIMIT): Promise<Source> {
  return path === '-' ? (stdin ??= read(path, limit)) : read(path, limit);
}
