import { errorsIn, type Finding, warning } from '../base/finding.js';
import { DURATION } from '../base/time.js';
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
  const unitless = Object.entries(evictionSoftGracePeriod).filter(([, period]) => !DURATION.test(period));
  return [
    ...unitless.map(([signal]) =>
      stops(
        'configuration',
        `the grace period for ${signal} is no duration`,
        'Write it with its unit, like 90s.',
      ),
    ),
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

function imageCollection({
  imageGCHighThresholdPercent: high = 85,
  imageGCLowThresholdPercent: low = 80,
}: KubeletConfig): Finding[] {
  return low < high
    ? []
    : [
        stops(
          'configuration',
          `imageGCLowThresholdPercent (${low}) is not below imageGCHighThresholdPercent (${high})`,
          'Set both.',
        ),
      ];
}

/** All that is wrong with settings that no kubelet has started with yet, or would be once tasd's fix is in. */
export function checkKubeletFile(
  { config, findings, assumed, format }: KubeletFile,
  minor = GATES_MINOR,
): Finding[] {
  const settings = checkKubelet(config).map(({ setting, ...finding }) => ({
    ...finding,
    setting: setting?.fix?.reservedMemory ? { ...setting, fix: { ...assumed, ...setting.fix } } : setting,
  }));
  const spelling =
    format?.spelling && errorsIn(settings).length > 0
      ? [
          warning(
            'PlatformSpelling',
            `The fix names the kubelet's own fields, which ${format.title} does not take.`,
            format.spelling,
            { subject: 'configuration' },
          ),
        ]
      : [];
  const obstacles = obstaclesIn(withFix(config, fragmentFor(settings)), { minor });
  // What only a running kubelet could vouch for is an obstacle here.
  const isNamed = ({ setting }: Finding) =>
    setting?.name === 'policy options' && !CPU_OPTIONS.includes(setting.detected);
  return [
    ...findings,
    ...checkGates(config, minor),
    ...enforcement(config),
    ...eviction(config),
    ...imageCollection(config),
    ...obstacles,
    ...spelling,
    ...settings.filter((each) => !isNamed(each)),
  ];
}
