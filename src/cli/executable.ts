// The entry of the single executable. It runs once at build time, and Node starts from a snapshot of the result.
import { startupSnapshot } from 'node:v8';
import { COMMANDS } from './catalogue.js';
import * as commands from './execute.js';
import { runCommandLine } from './main.js';

for (const command of COMMANDS) if (command.preloaded) void command.load();

startupSnapshot.setDeserializeMainFunction(() => {
  void runCommandLine(process.argv.slice(2), process.argv0, process, () => commands).then(
    (code) => (process.exitCode ||= code),
  );
});
