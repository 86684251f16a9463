import { afterEach, beforeAll, beforeEach, expect } from 'vitest';
import { words } from '../cluster/run.js';
import { idleStackConfig } from '../node/configs.js';
import { IDLE_STACK } from '../node/images.js';
import { Machine } from './machine.js';
import { clearPods } from './pods.js';
import { Updater } from './updater.js';

interface Booted {
  readonly machine: Machine;
  readonly updater: Updater;
  /** The arguments that deployed the stack. */
  readonly deploy: string;
}

/** The worker keeps this module from file to file. The machine ends with the worker. */
let booting: Promise<Booted> | undefined;

async function boot(): Promise<Booted> {
  const machine = await Machine.start({ images: IDLE_STACK });
  const updater = new Updater(machine);
  // The stand-in scans more often than this, which leaves time for a slow guest.
  const config = machine.plane.file('tasd.yaml', { ...idleStackConfig(), updater: { syncPeriod: '10s' } });
  const deploy = `deploy --wait -T 4m -f ${config}`;
  updater.play();
  const { code, stdout, stderr } = await machine.tasd(deploy);
  expect(code, `${stderr}${stdout}`).toBe(0);
  return { machine, updater, deploy };
}

/**
 * The one machine of all test files, with the stack deployed and the updater playing.
 * After each test the pods in `default` are deleted. The kubelet stays as it is, so each test configures it.
 */
export class Harness implements Booted {
  machine!: Machine;
  updater!: Updater;
  deploy!: string;

  constructor() {
    beforeAll(async () => {
      Object.assign(this, await (booting ??= boot()));
    });
    beforeEach(() => this.updater.play());
    afterEach(() => clearPods(this.machine));
  }

  /** Starts the kubelet anew with these fields, and publishes its zones. */
  async configure(fields: object): Promise<void> {
    await this.machine.configure(fields);
    await this.updater.publish();
  }

  /** Runs tasd, expects this exit code, and gives its report. */
  async json<T>(code: number, args: string | readonly string[]): Promise<T> {
    const { code: actual, stdout, stderr } = await this.machine.tasd([...words(args), '-o', 'json']);
    expect(actual, `tasd ${words(args).join(' ')}\n${stderr}${stdout.slice(0, 3000)}`).toBe(code);
    return JSON.parse(stdout) as T;
  }
}
