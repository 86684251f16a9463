import { type ChildProcess, spawn } from 'node:child_process';

export const KILL_GRACE_MS = 5000;
const BEAT_MS = 500;
/** With the grace, less than the 10 s that the lock has left at any moment. */
const SILENCE_MS = 4000;

/** Ends the process group $1 when the beats on stdin stop, as tasd is suspended or killed, unless the last was "done". */
const WATCHDOG = `
stop() { kill -TERM -$1 && sleep ${KILL_GRACE_MS / 1000} && kill -KILL -$1; exit; }
trap 'stop $1' ALRM
while :; do
  { sleep ${SILENCE_MS / 1000} && kill -ALRM $$; } &
  read -r beat
  kill $!
  case $beat in done) exit ;; '') stop $1 ;; esac
  wait
done`;

/**
 * Keeps a command from running while tasd, and so its lock, is not kept alive: another run would start it a second
 * time beside the first. The result tells whether tasd was suspended for long enough to end the command.
 */
export function tieToThisProcess(child: ChildProcess, warn: (message: string) => void): () => boolean {
  if (child.pid === undefined) return () => false;
  const watchdog = spawn('/bin/sh', ['-c', WATCHDOG, 'sh', String(child.pid)], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  for (const emitter of [watchdog, watchdog.stdin]) emitter.on('error', () => undefined);
  let [last, suspended] = [performance.now(), false];
  const send = (word: string) => {
    suspended ||= performance.now() - last > SILENCE_MS;
    last = performance.now();
    watchdog.stdin.write(`${word}\n`);
  };
  const beats = setInterval(send, BEAT_MS, 'alive');
  // Ctrl-Z can be declined, which spares the command. SIGSTOP cannot.
  const decline = () => {
    warn(
      'tasd cannot be suspended while the --exec command runs, or it would lose its lock. Ctrl-C stops both.',
    );
  };
  process.on('SIGTSTP', decline);
  child.on('exit', () => {
    clearInterval(beats);
    process.off('SIGTSTP', decline);
    send('done');
    watchdog.stdin.end();
  });
  return () => suspended;
}
