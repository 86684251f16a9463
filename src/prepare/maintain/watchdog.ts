import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';

const BEAT_MS = 500;
/** The watchdog ends the command if it gets no heartbeat from tasd for this long. */
const SILENCE_S = 4;
/** The time that a command gets between SIGTERM and SIGKILL. */
const GRACE_S = 5;
/** The time that the lock must have left when a command is told to stop, so that the command ends first. */
const STOP_MS = GRACE_S * 1000 + 500;
/** The time that the lock must have left for a command to start. */
export const START_MS = STOP_MS + 3000;

/**
 * The watchdog's shell script. Each line on stdin is a heartbeat, and gives the seconds until the next line is due. $2
 * gives the seconds until the first line. If a line is late or stdin closes, the script ends the process group $1 and
 * exits with 1. After the line "done", it exits and leaves the group alone.
 */
const WATCHDOG = `
group=$1 seconds=$2
stop() {
  kill -TERM -$group || exit 0
  left=${GRACE_S}
  while [ $left -gt 0 ]; do
    sleep 1
    kill -0 -$group || exit 1
    left=$((left - 1))
  done
  kill -KILL -$group
  exit 1
}
trap stop ALRM
while :; do
  { sleep $seconds && kill -ALRM $$; } &
  read -r seconds
  kill $!
  case $seconds in done) exit 0 ;; '') stop ;; esac
  wait
done`;

interface Watch {
  readonly signal: AbortSignal;
  /** How long it is until another run may take the lock. */
  readonly lockLeftMs: () => number;
  readonly warn: (message: string) => void;
}

/** Why a command was ended: the run was aborted, tasd was suspended, or the lock was not renewed in time. */
export type StopReason = 'aborted' | 'suspended' | 'overdue';

/**
 * Ends a command and all that it started before the lock can expire, even if tasd itself is stopped or killed.
 * Otherwise another run could take the lock, and start the command again while the first is still running.
 * It resolves once the command has ended, with the reason if the watchdog ended it.
 */
export async function watchOver(
  child: ChildProcess,
  { signal, lockLeftMs, warn }: Watch,
): Promise<StopReason | undefined> {
  if (child.pid === undefined) return undefined;
  const allowance = () => Math.min(SILENCE_S, Math.floor((lockLeftMs() - STOP_MS) / 1000));
  const watchdog = spawn('/bin/sh', ['-c', WATCHDOG, 'sh', String(child.pid), String(allowance())], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  const { stdin } = watchdog;
  // A watchdog that has ended the command stops reading, so a write to it may fail.
  stdin.on('error', () => undefined);
  let cause: StopReason | undefined;
  let last = performance.now();
  const stop = (why: StopReason) => {
    cause ??= why;
    stdin.end();
  };
  const beats = setInterval(() => {
    const seconds = allowance();
    if (performance.now() - last > SILENCE_S * 1000) stop('suspended');
    else if (seconds < 1) stop('overdue');
    else stdin.write(`${seconds}\n`);
    last = performance.now();
  }, BEAT_MS);
  const abort = () => stop('aborted');
  // tasd ignores Ctrl-Z (SIGTSTP), since the watchdog would end the command. SIGSTOP cannot be ignored.
  const decline = () => {
    warn(
      'tasd cannot be suspended while the --exec command runs, or it would lose its lock. Ctrl-C stops both.',
    );
  };
  signal.addEventListener('abort', abort);
  process.on('SIGTSTP', decline);
  child.on('exit', () => stdin.end('done\n'));
  try {
    await once(watchdog, 'exit');
    return watchdog.exitCode === 0 ? undefined : (cause ?? 'suspended');
  } finally {
    clearInterval(beats);
    signal.removeEventListener('abort', abort);
    process.off('SIGTSTP', decline);
  }
}
