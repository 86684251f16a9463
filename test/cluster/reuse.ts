import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { isEqual } from 'es-toolkit';
import { ControlPlane } from './control-plane.js';
import { Baseline } from './reset.js';

/** What the control plane writes in its own time. */
const RESTLESS =
  /^\/registry\/(events\/|ranges\/|leases\/kube-system\/apiserver-|clusterroles\/(admin|edit|view)$|(serviceaccounts|configmaps)\/(default|kube-[^/]+)\/(default|kube-root-ca\.crt)$)/;

async function contentsOf({ api }: ControlPlane): Promise<[string, string][]> {
  return [...(await api.etcd.revisions())].filter(([key]) => !RESTLESS.test(key));
}

let idle: Loan | undefined;

/** A control plane that goes on to this process' next test file, if nothing in it has changed. */
export class Loan {
  private constructor(
    readonly plane: ControlPlane,
    readonly baseline: Baseline,
    private readonly contents: [string, string][],
    private readonly files = readdirSync(plane.directory),
  ) {}

  static async take(): Promise<Loan> {
    const used = idle;
    idle = undefined;
    if (used) return used;
    const plane = await ControlPlane.start();
    return new Loan(plane, await Baseline.take(plane.api), await contentsOf(plane));
  }

  async giveBack(): Promise<void> {
    const { plane } = this;
    if (plane.restarted || !(await this.restore().catch(() => false))) return plane.stop();
    for (const name of readdirSync(plane.directory).filter((each) => !this.files.includes(each)))
      rmSync(join(plane.directory, name), { recursive: true });
    // One is enough to keep.
    if (idle) return plane.stop();
    idle = new Loan(plane, this.baseline, this.contents, this.files);
  }

  private async restore(): Promise<boolean> {
    await this.baseline.restore();
    await this.plane.api.send({ method: 'DELETE', path: '/api/v1/nodes', action: 'reset' });
    await this.plane.api.etcd.expireEvents();
    return isEqual(await contentsOf(this.plane), this.contents);
  }
}
