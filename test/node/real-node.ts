import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { toYaml } from '../../src/base/yaml.js';
import { listNodes } from '../../src/kube/nodes.js';
import { isTrue } from '../../src/kube/objects.js';
import { adminCertificate } from '../cluster/certificates.js';
import { ControlPlane } from '../cluster/control-plane.js';
import { type Daemon, eventually, startDaemon } from '../cluster/processes.js';
import { CLI, run } from '../cluster/run.js';
import { loadImage, REGISTRY } from './images.js';

export const NODE_NAME = 'node-0';
export const KUBELET_DIR = '/var/lib/kubelet';
export const CNI_PLUGINS = '/usr/lib/cni';
const LOG = '/var/log/kubelet.log';
/** While this folder exists, a kubelet that starts sees the zones in it. */
export const INVENTED = '/run/invented';

const CONTAINERD = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${REGISTRY}/pause:1"
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "${CNI_PLUGINS}", conf_dir = "/run/cni" }
`;

const NETWORK = {
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [
    {
      type: 'bridge',
      bridge: 'pods',
      isGateway: true,
      ipam: { type: 'host-local', subnet: '10.244.0.0/24' },
    },
  ],
};

/** What align-node.sh calls on a node. */
function standIns({ bin, kubeconfig }: ControlPlane): Record<string, string> {
  const invent = `[ ! -d ${INVENTED} ] || { for each in cpu node; do mount --bind ${INVENTED}/$each /sys/devices/system/$each; done; mount --bind ${INVENTED}/cpuinfo /proc/cpuinfo; }`;
  return {
    ssh: 'shift 3; exec sh -c "$*"',
    sudo: 'exec "$@"',
    'start-kubelet': `${invent}\nexec ${bin}/kubelet --config ${KUBELET_DIR}/config.yaml --config-dir ${KUBELET_DIR}/drop-ins --kubeconfig ${kubeconfig} --node-ip 192.0.2.10`,
    systemctl: `if [ "$1" = stop ]; then
  [ -e /run/kubelet.pid ] || exit 0
  pid=$(cat /run/kubelet.pid) && rm /run/kubelet.pid
  while kill -KILL $pid 2>/dev/null; do sleep 0.05; done
else
  [ ! -d ${INVENTED} ] || apart="unshare --mount --propagation slave"
  setsid $apart start-kubelet >${LOG} 2>&1 </dev/null &
  echo $! >/run/kubelet.pid
fi`,
  };
}

/** A real kubelet and containerd beside the control plane, inside the namespaces of isolate.sh. */
export class RealNode {
  /** For programs that act on the node, or on its cluster. */
  readonly env: Record<string, string>;
  /** What every kubelet here needs, and nothing that concerns alignment. */
  readonly stock: object;
  private readonly containerd: Daemon;

  private constructor(readonly plane: ControlPlane) {
    for (const folder of ['/run/cni', `${KUBELET_DIR}/drop-ins`]) mkdirSync(folder, { recursive: true });
    writeFileSync('/run/cni/pods.conflist', JSON.stringify(NETWORK));
    for (const [name, script] of Object.entries(standIns(plane)))
      plane.file(name, `#!/bin/sh\n${script}\n`, 0o755);
    symlinkSync(CLI, join(plane.directory, 'tasd'));
    this.env = {
      PATH: `${plane.directory}:${plane.bin}:${process.env.PATH ?? ''}`,
      KUBECONFIG: plane.kubeconfig,
      HOME: plane.directory,
    };
    this.stock = {
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      authentication: { x509: { clientCAFile: join(plane.directory, 'ca.crt') } },
      clusterDNS: ['192.0.2.53'],
      failSwapOn: false,
    };
    this.containerd = startDaemon(
      'containerd',
      { config: plane.file('containerd.toml', CONTAINERD) },
      '/var/log/containerd.log',
    );
  }

  static async start(): Promise<RealNode> {
    if (!process.env.TASD_TEST_ISOLATED)
      throw new Error('Run these tests with "npm run test:node", which keeps the kubelet from this machine.');
    const node = new RealNode(
      await ControlPlane.start((plane) => {
        const { cert, key } = adminCertificate(plane.ca);
        return {
          'egress-selector-config-file': '',
          'kubelet-client-certificate': plane.file('client.crt', cert),
          'kubelet-client-key': plane.file('client.key', key),
          'kubelet-preferred-address-types': 'InternalIP',
        };
      }),
    );
    await eventually(async () => (await run('ctr', ['version'])).code === 0, 'containerd');
    loadImage('pause:1');
    return node;
  }

  get log(): string {
    return readFileSync(LOG, 'utf8');
  }

  /** Starts the kubelet anew with this file and these drop-ins, and says whether it came up. */
  async restart(config: string, dropIns: readonly string[] = []): Promise<boolean> {
    await run('systemctl', ['stop'], { env: this.env });
    for (const name of ['cpu_manager_state', 'memory_manager_state', 'drop-ins'])
      rmSync(join(KUBELET_DIR, name), { force: true, recursive: true });
    mkdirSync(`${KUBELET_DIR}/drop-ins`);
    for (const [index, text] of dropIns.entries())
      writeFileSync(`${KUBELET_DIR}/drop-ins/${index}.conf`, text);
    writeFileSync(`${KUBELET_DIR}/config.yaml`, config);
    writeFileSync(LOG, '');
    await run('systemctl', ['start'], { env: this.env });
    const pid = readFileSync('/run/kubelet.pid', 'utf8').trim();
    // It says that only after the CPU and memory managers have started.
    const verdict = () =>
      this.log.includes('Starting Kubelet Plugin Manager') ? 'up' : !existsSync(`/proc/${pid}/exe`) && 'down';
    return (await eventually(verdict, 'the kubelet')) === 'up';
  }

  /** The same for fields over the stock ones, until the node is Ready with them. */
  async configure(fields: object): Promise<void> {
    await this.plane.api.send({ method: 'DELETE', path: '/api/v1/nodes', action: 'forget the node' });
    if (!(await this.restart(toYaml({ ...this.stock, ...fields })))) throw new Error(this.log.slice(-2000));
    await eventually(
      async () => (await listNodes(this.plane.api)).some((node) => isTrue(node, 'Ready')),
      'a Ready node',
    );
  }

  async stop(): Promise<void> {
    await run('systemctl', ['stop'], { env: this.env });
    await Promise.all([this.containerd.stop(), this.plane.stop()]);
  }
}
