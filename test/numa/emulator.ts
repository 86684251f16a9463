import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { ControlPlane } from '../cluster/control-plane.js';
import { startDaemon, type Daemon } from '../cluster/processes.js';
import { makeDisk } from './disk.js';
import { findKernel } from './kernel.js';

/** Where guest/serve-command listens, behind the tap device of isolate.sh. */
const GUEST = { host: '192.0.2.10', port: 2000 };
const BOOT = [
  'root=/dev/nvme0n1 rootwait rw rootflags=noinit_itable init=/usr/local/bin/init console=ttyS0 quiet panic=-1',
  'mitigations=off tsc=reliable nowatchdog numa_balancing=disable cryptomgr.notests irqaffinity=0',
  // The emulator translates a program again whenever it lies at a new address.
  'nokaslr norandmaps',
].join(' ');

export interface Answer {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

/** Boots two zones of 2Gi and four two-thread cores. The guest's console goes to qemu.log in the plane's folder. */
export function startEmulator(plane: ControlPlane): Daemon {
  const kernel = findKernel();
  const zones = [0, 1].flatMap((id) => [
    `-object memory-backend-ram,id=memory${id},size=2G`,
    `-numa node,nodeid=${id},memdev=memory${id},cpus=${id * 8}-${id * 8 + 7}`,
  ]);
  const args = [
    '-nodefaults -no-reboot -display none -serial file:/dev/stdout',
    // With a thread for each emulated CPU, pods start three times slower.
    '-machine q35 -accel tcg,thread=single,tb-size=512 -cpu Nehalem',
    '-smp 16,sockets=2,cores=4,threads=2 -m 4G',
    ...zones,
    `-drive 'file=${makeDisk(plane, kernel)},if=none,id=root,format=raw,cache=unsafe'`,
    '-device nvme,drive=root,serial=root',
    '-netdev tap,id=net,ifname=guest,script=no,downscript=no -device virtio-net-pci,netdev=net,romfile=',
    `-kernel '${kernel.image}' -append '${BOOT}'`,
  ];
  const script = plane.file('qemu', `#!/bin/sh\nexec qemu-system-x86_64 ${args.join(' ')}\n`, 0o755);
  return startDaemon(script, {}, join(plane.directory, 'qemu.log'));
}

/** Runs a shell command as root in the guest. It must read all of its input, or the connection is reset. */
export async function runInGuest(command: string, input: string | Buffer = ''): Promise<Answer> {
  const socket = connect(GUEST);
  socket.write(`${Buffer.from(command).toString('base64')}\n`);
  socket.end(input);
  const [code = '', stderr = '', ...lines] = (await text(socket)).split('\n');
  if (!code) throw new Error(`The guest gave no answer to: ${command}`);
  return { code: Number(code), stdout: lines.join('\n'), stderr: Buffer.from(stderr, 'base64').toString() };
}
