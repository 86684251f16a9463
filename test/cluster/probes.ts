import type { KubeletConfig } from './kubelets.js';
import type { Pod } from './models.js';

/** The CPUs that a probe asks for; 0 for any other pod. */
export function probeCpus(pod: Pod): number {
  const report = pod.spec?.initContainers?.find(({ name }) => name === 'report');
  return Number(report?.resources?.limits?.cpu ?? 0);
}

/** The status that a kubelet with these settings gives a probe, on two zones of four cores with two threads each. */
export function probeStatus(pod: Pod, kubelet: KubeletConfig): Pod['status'] {
  const cpus = probeCpus(pod);
  const options = kubelet.cpuManagerPolicyOptions as Record<string, string> | undefined;
  if (options?.['full-pcpus-only'] === 'true' && cpus % 2 === 1)
    return {
      phase: 'Failed',
      reason: 'SMTAlignmentError',
      message: `Pod was rejected: SMT Alignment Error: requested ${cpus} cpus not multiple cpus per core = 2`,
    };
  const message = [
    `/proc/self/status:Cpus_allowed_list:\t${kubelet.cpuManagerPolicy !== 'static' ? '0-15' : cpus === 1 ? '1' : '2-3'}`,
    `/proc/self/status:Mems_allowed_list:\t${kubelet.memoryManagerPolicy === 'Static' ? '0' : '0-1'}`,
    '/sys/devices/system/node/node0/cpulist:0-7',
    '/sys/devices/system/node/node1/cpulist:8-15',
    '/sys/devices/system/cpu/online:0-15',
  ].join('\n');
  const report = {
    name: 'report',
    image: 'probe',
    imageID: 'probe',
    ready: true,
    restartCount: 0,
    state: { terminated: { exitCode: 0, message } },
  };
  return { phase: 'Running', initContainerStatuses: [report] };
}
