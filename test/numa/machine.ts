import yaml from 'js-yaml';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '../cluster/client.js';
import { ControlPlane, type PlaneOptions } from '../cluster/control-plane.js';
import { eventually, type Daemon } from '../cluster/processes.js';
import { CLI, ROOT, tasd, type Running } from '../cluster/run.js';
import { KUBELET_DIR, kubeletClientFlags, stockKubelet } from '../node/configs.js';
import { imageArchive, PAUSE, PROBE, type Image } from '../node/images.js';
import { CLIENT_CA } from './disk.js';
import { runInGuest, startEmulator } from './emulator.js';

export const NODE_NAME = 'numa-0';
/** The emulator is several times slower when it has to share a core. */
export const PATIENCE_MS = 240_000;

/** Kubelet fields that align pods. They leave 6 CPUs to allocate in zone 0, and 8 in zone 1. */
export const ALIGNING = {
  cpuManagerPolicy: 'static',
  memoryManagerPolicy: 'Static',
  topologyManagerPolicy: 'single-numa-node',
  topologyManagerScope: 'container',
  reservedSystemCPUs: '0-1',
  reservedMemory: [{ numaNode: 0, limits: { memory: '100Mi' } }],
};

export interface MachineOptions extends Pick<PlaneOptions, 'standInScheduler'> {
  /** The kubelet's first fields. The default is none, which aligns nothing. */
  readonly kubelet?: object;
  /** Images besides the sandbox's and the probe's. */
  readonly images?: readonly Image[];
}

interface NodeStatus {
  readonly status: { readonly conditions?: readonly { type: string; status: string }[] };
}

/**
 * An emulated machine with a real kubelet and containerd, and its control plane.
 * Zone 0 has the CPUs 0-7, and zone 1 has 8-15. Each even CPU shares a core with the next one.
 * Each zone has about 2Gi of memory, of which 128Mi are hugepages of 2Mi.
 */
export class Machine {
  /** For programs that act on the cluster or the node. Its PATH has tasd, kubectl, and an ssh into the guest. */
  readonly env: Record<string, string>;
  /** The administrator's client. It shares no code with tasd. */
  readonly client: Client;

  private constructor(
    readonly plane: ControlPlane,
    private readonly emulator: Daemon,
  ) {
    symlinkSync(CLI, join(plane.directory, 'tasd'));
    this.env = {
      PATH: `${ROOT}test/numa/host:${plane.directory}:${plane.bin}:${process.env.PATH ?? ''}`,
      KUBECONFIG: plane.kubeconfig,
      HOME: plane.directory,
    };
    this.client = new Client(plane, plane.tokens.admin);
  }

  /** Returns once the node is Ready. */
  static async start({ kubelet = {}, images = [], standInScheduler }: MachineOptions = {}): Promise<Machine> {
    if (process.env.TASD_TEST_ISOLATED !== 'numa')
      throw new Error('The machine needs its own network. Use "npm run test:numa", or test/numa/isolate.sh.');
    const plane = await ControlPlane.start(
      (own) => ({ ...kubeletClientFlags(own), 'bind-address': '0.0.0.0', 'allow-privileged': 'true' }),
      { port: 443, standInScheduler },
    );
    const machine = new Machine(plane, startEmulator(plane));
    try {
      await machine.awaitRuntime();
      await machine.loadImages(PAUSE, PROBE, ...images);
      await machine.configure(kubelet);
      return machine;
    } catch (error) {
      await machine.stop();
      throw error;
    }
  }

  /** Runs a shell command as root in the guest, and gives its output. It throws if the command fails. */
  async run(command: string, input?: string | Buffer): Promise<string> {
    const { code, stdout, stderr } = await runInGuest(command, input);
    if (code !== 0) throw new Error(`"${command}" exited with ${code} in the guest:\n${stderr}${stdout}`);
    return stdout;
  }

  /** Runs the built CLI against the machine's cluster. */
  tasd(args: string | readonly string[]): Running {
    return tasd(args, { env: this.env });
  }

  /** Pods name these images as `${REGISTRY}/${name}`. */
  async loadImages(...images: Image[]): Promise<void> {
    // ctr would leave the padding of its input unread.
    const load = 'cat >/root/images && ctr --namespace k8s.io images import /root/images && rm /root/images';
    await this.run(load, imageArchive(images));
  }

  /**
   * Starts the kubelet with only these fields over the stock ones, and without its CPU and memory state.
   * Running pods stay. It returns once the node is Ready, and throws with the log if the kubelet exits.
   */
  async configure(fields: object): Promise<void> {
    await this.run(
      `systemctl stop kubelet && cd ${KUBELET_DIR} && rm -f cpu_manager_state memory_manager_state && cat >config.yaml`,
      yaml.dump({ ...stockKubelet(CLIENT_CA), ...fields }, { skipInvalid: true }),
    );
    await this.startKubelet();
  }

  /** Restarts the kubelet with the config and the state that it has. */
  async restart(): Promise<void> {
    await this.run('systemctl stop kubelet');
    await this.startKubelet();
  }

  async stop(): Promise<void> {
    this.client.close();
    await this.emulator.stop();
    await this.plane.stop();
  }

  private async awaitRuntime(): Promise<void> {
    const isUp = async () => {
      const death = this.emulator.died();
      if (death) throw new Error(death);
      const wait = "until grep -q 'successfully booted' /var/log/containerd.log; do sleep 0.5; done";
      return (await runInGuest(`timeout 5 sh -c "${wait}"`).catch(() => undefined))?.code === 0;
    };
    await eventually(isUp, 'containerd in the guest', PATIENCE_MS);
  }

  private async startKubelet(): Promise<void> {
    const path = `/api/v1/nodes/${NODE_NAME}`;
    // Without the old conditions, Ready can only come from the new kubelet.
    if (await this.client.find(path))
      await this.client.send('PATCH', `${path}/status`, { status: { conditions: null } });
    // The kubelet logs those words only after the CPU and memory managers have started.
    await this.run(`systemctl start kubelet; read -r pid </run/kubelet.pid
      until grep -qs 'Starting Kubelet Plugin Manager' /var/log/kubelet.log; do
        kill -0 $pid || { tail -c 2000 /var/log/kubelet.log; exit 1; }
        sleep 0.3
      done`);
    const isReady = async () =>
      (await this.client.find<NodeStatus>(path))?.status.conditions?.some(
        ({ type, status }) => type === 'Ready' && status === 'True',
      );
    await eventually(isReady, 'a Ready node', PATIENCE_MS);
  }
}
