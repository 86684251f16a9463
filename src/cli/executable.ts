// The entry of the single executable. It runs once at build time, and Node starts from a snapshot of the result.
import { startupSnapshot } from 'node:v8';
import * as commands from './execute.js';
import { runCommandLine } from './main.js';

// The everyday commands are initialised ahead. The others need modules that a snapshot cannot hold.
void Promise.all([
  import('./commands/deploy.js'),
  import('./commands/diff.js'),
  import('./commands/remove.js'),
  import('./commands/status.js'),
]);

startupSnapshot.setDeserializeMainFunction(() => {
  void runCommandLine(process.argv.slice(2), process.argv0, process, () => commands).then(
    (code) => (process.exitCode ||= code),
  );
});
