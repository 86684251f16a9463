import type { Finding } from '../base/finding.js';
import type { KubeletConfig } from './config.js';
import { checkGates, GATES_MINOR } from './feature-gates.js';
import type { KubeletFile } from './files.js';
import { fragmentFor, stops } from './findings.js';
import { CPU_OPTIONS, obstaclesIn, withFix } from './obstacles.js';
import { checkKubelet } from './rules.js';

const SIGNALS =
  /^(memory|allocatableMemory|pid)\.available$|^(node|image|container)fs\.(available|inodesFree)$/;

function enforcement(config: KubeletConfig): Finding[] {
  return (config.enforceNodeAllocatable ?? []).flatMap((name) => {
    const [, whose] = /^(kube|system)-reserved(-compressible)?$/.exec(name) ?? [];
    if (!whose)
      return /^(pods|none)$/.test(name)
        ? []
        : stops(
            'configuration',
            `enforceNodeAllocatable cannot have ${name}`,
            'Give pods, kube-reserved or system-reserved.',
          );
    const field = whose === 'kube' ? 'kubeReservedCgroup' : 'systemReservedCgroup';
    return config[field]
      ? []
      : stops(
          'configuration',
          `enforceNodeAllocatable has ${name}, and ${field} is not set`,
          `Take ${name} out, or name its cgroup.`,
        );
  });
}

function eviction({
  evictionHard = {},
  evictionSoft = {},
  evictionSoftGracePeriod = {},
}: KubeletConfig): Finding[] {
  const unknown = Object.keys({ ...evictionHard, ...evictionSoft }).filter((signal) => !SIGNALS.test(signal));
  const endless = Object.keys(evictionSoft).filter((signal) => !(signal in evictionSoftGracePeriod));
  return [
    ...unknown.map((signal) =>
      stops('configuration', `it knows no eviction signal ${signal}`, 'Write it like memory.available.'),
    ),
    ...endless.map((signal) =>
      stops(
        'configuration',
        `the soft threshold for ${signal} has no grace period`,
        'Add it to evictionSoftGracePeriod.',
      ),
    ),
  ];
}

/** All that is wrong with settings that no kubelet has started with yet, or would be once tasd's fix is in. */
export function checkKubeletFile({ config, findings }: KubeletFile, minor = GATES_MINOR): Finding[] {
  const settings = checkKubelet(config);
  const obstacles = obstaclesIn(withFix(config, fragmentFor(settings)), { minor });
  // What only a running kubelet could vouch for is an obstacle here.
  const isNamed = ({ setting }: Finding) =>
    setting?.name === 'policy options' && !CPU_OPTIONS.includes(setting.detected);
  return [
    ...findings,
    ...checkGates(config, minor),
    ...enforcement(config),
    ...eviction(config),
    ...obstacles,
    ...settings.filter((each) => !isNamed(each)),
  ];
}
