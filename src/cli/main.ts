import { CommanderError } from 'commander';
import { fstatSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { normalise } from './arguments.js';
import type * as commands from './execute.js';
import type { GivenFlags } from './parsed.js';
import { buildProgram } from './program.js';
import type { Streams } from './views/terminal.js';

/** The code that runs commands. It is loaded only when a command is to run, so that the help stays fast. */
export type Commands = typeof commands;

/**
 * Makes a stream that goes to a file write each chunk in full, or fail.
 * Node makes a single write call, and does not notice if the disk had room for only a part.
 */
function writeWhole(stream: NodeJS.WriteStream & { fd?: number }): void {
  const { fd } = stream;
  if (fd === undefined || !fstatSync(fd).isFile()) return;
  stream._write = (chunk: Buffer, _encoding, done) => {
    try {
      writeFileSync(fd, chunk);
      done();
    } catch (error) {
      done(error as Error);
    }
  };
}

/** Runs one command line and returns its exit code. */
export async function runCommandLine(
  words: readonly string[],
  script: string,
  streams: Streams,
  load: (command?: string) => Commands,
): Promise<number> {
  writeWhole(streams.stdout);
  // Exiting as soon as all output is written saves the time that Node would take to free its heap.
  process.once('beforeExit', () => process.exit());
  // A closed pipe must not stop a deploy halfway, nor print a stack trace.
  let broken: Error | undefined;
  for (const stream of [streams.stdout, streams.stderr]) {
    stream.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code === 'EPIPE' || broken || stream === streams.stderr) return;
      broken = error;
      streams.stderr.write(`error: Cannot write the output: ${error.message}.\n`);
      process.exitCode = 1;
    });
  }
  if (words[0] === '__complete') {
    const { complete } = await load().loadCompletion();
    for (const word of complete(words.slice(1))) streams.stdout.write(`${word}\n`);
    return 0;
  }

  const name = basename(script).startsWith('kubectl-') ? 'kubectl tasd' : 'tasd';
  const fullHelp = words.includes('--help-all');
  const { command, rest, json } = normalise(words.map((word) => (word === '--help-all' ? '--help' : word)));
  const given: GivenFlags = new Map();
  let args: readonly string[] = [];
  let parseError: string | undefined;
  const wanted = [command, command === 'help' ? rest[0] : undefined];
  const program = buildProgram(name, wanted, given, (found) => (args = found), {
    full: fullHelp,
    components: () => load().COMPONENT_NAMES,
  });
  for (const each of [program, ...program.commands]) {
    each.configureOutput({
      writeOut: (text) => streams.stdout.write(text),
      writeErr: (text) => streams.stderr.write(text),
      outputError: () => undefined,
    });
  }
  try {
    const standalone = rest.filter((word) => /^(-h|--help|--version)$/.test(word));
    program.parse(command === undefined ? standalone : [command, ...rest], { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode === 0) return 0;
    parseError = error.code === 'commander.help' ? 'no command is given' : error.message;
  }
  const code = await load(command).execute(
    { program: name, command, args, given, json, parseError },
    streams,
  );
  return broken && code === 0 ? 1 : code;
}
