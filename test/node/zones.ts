import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { range } from 'es-toolkit';

const CPUS_PER_ZONE = 4;
const ZONE_KIB = 4 * 2 ** 20;

/** Writes what a kubelet reads of a machine with two zones, of four CPUs and 4Gi each. It believes that for admission. */
export function inventZones(folder: string): void {
  const files: Record<string, string | number> = { 'cpu/online': `0-${2 * CPUS_PER_ZONE - 1}` };
  const cpus = range(2 * CPUS_PER_ZONE);
  for (const cpu of cpus) {
    const zone = Math.floor(cpu / CPUS_PER_ZONE);
    for (const root of ['cpu', `node/node${zone}`])
      Object.assign(files, {
        [`${root}/cpu${cpu}/topology/core_id`]: cpu,
        [`${root}/cpu${cpu}/topology/physical_package_id`]: zone,
        [`${root}/cpu${cpu}/cache/uevent`]: '',
      });
  }
  for (const zone of [0, 1]) {
    files[`node/node${zone}/meminfo`] =
      `Node ${zone} MemTotal: ${ZONE_KIB} kB\nNode ${zone} MemFree: ${ZONE_KIB} kB`;
    files[`node/node${zone}/distance`] = zone === 0 ? '10 21' : '21 10';
    files[`node/node${zone}/hugepages/hugepages-2048kB/nr_hugepages`] = 0;
  }
  files.cpuinfo = cpus.map((cpu) => `processor\t: ${cpu}\ncpu MHz\t\t: 2000.000\n`).join('\n');
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), `${content}\n`);
  }
}
