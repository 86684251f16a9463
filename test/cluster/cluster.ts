import { join } from 'node:path';
import { type AdminApi, ControlPlane } from './control-plane.js';
import { Nodes } from './nodes.js';
import { run, type Running, type RunOptions, tasd, words } from './run.js';

/** A local control plane with simulated nodes, and the two clients to point at it. */
export class Cluster {
  readonly nodes: Nodes;
  readonly api: AdminApi;

  constructor(readonly plane: ControlPlane) {
    this.nodes = new Nodes(plane);
    this.api = plane.api;
  }

  static async start(workers = 3): Promise<Cluster> {
    const cluster = new Cluster(await ControlPlane.start());
    await cluster.addWorkers(workers);
    return cluster;
  }

  async addWorkers(count: number, from = 0): Promise<void> {
    await Promise.all(
      Array.from({ length: count }, (_item, index) => this.nodes.add(`worker-${from + index}`)),
    );
  }

  tasd(args: string | readonly string[], options: RunOptions = {}): Running {
    return tasd(args, { ...options, env: { KUBECONFIG: this.plane.kubeconfig, ...options.env } });
  }

  /** Returns what kubectl printed, and throws if it failed. An object given as input becomes JSON. */
  async kubectl(args: string | readonly string[], input?: string | object): Promise<string> {
    const { bin, kubeconfig, directory } = this.plane;
    const options = {
      env: { KUBECONFIG: kubeconfig, HOME: directory },
      input: typeof input === 'object' ? JSON.stringify(input) : input,
    };
    const { code, stdout, stderr } = await run(join(bin, 'kubectl'), words(args), options);
    if (code !== 0) throw new Error(`kubectl ${words(args).join(' ')}: ${stderr}`);
    return stdout;
  }

  async stop(): Promise<void> {
    this.nodes.close();
    await this.plane.stop();
  }
}
