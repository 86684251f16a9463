import { pick } from 'es-toolkit';
import { command } from '../base/command.js';
import { type Fields, valueAt } from '../base/data.js';
import { fault, type Finding } from '../base/finding.js';
import { DURATION, milliseconds } from '../base/time.js';
import type { KubeletConfig } from './config.js';
import { checkGates } from './feature-gates.js';
import { fragmentFor, RESERVATIONS, wouldNotStart } from './findings.js';
import type { KubeletFile } from './layers.js';
import { CPU_OPTIONS, obstaclesIn, withFix } from './obstacles.js';
import { checkKubelet, isCpuList } from './rules.js';
import type { TargetPolicy } from './target.js';

const SIGNALS =
  /^(memory|allocatableMemory|pid)\.available$|^(node|image|container)fs\.(available|inodesFree)$/;

function enforcement(config: KubeletConfig): Finding[] {
  const names = config.enforceNodeAllocatable ?? [];
  if (names.includes('none') && names.length > 1)
    return [
      wouldNotStart(
        'configuration',
        'enforceNodeAllocatable has none beside another entry',
        'Keep one or the other.',
      ),
    ];
  return names.flatMap((name) => {
    const [, whose] = /^(kube|system)-reserved(-compressible)?$/.exec(name) ?? [];
    if (!whose)
      return /^(pods|none)$/.test(name)
        ? []
        : wouldNotStart(
            'configuration',
            `enforceNodeAllocatable cannot have ${name}`,
            'Give pods, kube-reserved or system-reserved.',
          );
    const field = whose === 'kube' ? 'kubeReservedCgroup' : 'systemReservedCgroup';
    return config[field]
      ? []
      : wouldNotStart(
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
      wouldNotStart(
        'configuration',
        `the grace period for ${signal} is no duration`,
        'Write it with its unit, like 90s.',
      ),
    ),
    ...unknown.map((signal) =>
      wouldNotStart(
        'configuration',
        `it knows no eviction signal ${signal}`,
        signal.includes('=')
          ? `Write it like ${signal.replace('=', '<')}.`
          : 'Write it like memory.available.',
      ),
    ),
    ...endless.map((signal) =>
      wouldNotStart(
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
        wouldNotStart(
          'configuration',
          `imageGCLowThresholdPercent (${low}) is not below imageGCHighThresholdPercent (${high})`,
          'Set both.',
        ),
      ];
}

function swap({ memorySwap }: KubeletConfig): Finding[] {
  const behavior = memorySwap?.swapBehavior;
  return !behavior || behavior === 'NoSwap' || behavior === 'LimitedSwap'
    ? []
    : [
        wouldNotStart(
          'configuration',
          `memorySwap.swapBehavior cannot be ${JSON.stringify(behavior)}`,
          'Give NoSwap or LimitedSwap.',
        ),
      ];
}

function shutdown(config: KubeletConfig): Finding[] {
  const [whole = 0, critical = 0] = [config.shutdownGracePeriod, config.shutdownGracePeriodCriticalPods].map(
    (period) => (typeof period === 'string' && DURATION.test(period) ? milliseconds(period) : 0),
  );
  const cause = 'shutdownGracePeriodCriticalPods is longer than shutdownGracePeriod, of which it is a part';
  return critical > whole ? [wouldNotStart('configuration', cause, 'Raise shutdownGracePeriod.')] : [];
}

/**
 * Fails a file if the platform hides a memory reservation.
 * The kubelet starts only if reservedMemory is the exact sum of the reservations, and that sum cannot be checked.
 */
function hiddenSum({ platform, hidden }: KubeletFile): Finding[] {
  if (!hidden) return [];
  const more = { subject: 'configuration' };
  if (platform.withoutMemoryManager) {
    const message = `${platform.name} has no setting for the memory manager, and adds reservations that the file does not show. So it aligns CPUs at most.`;
    return [fault('PlatformLacks', message, `Check a running node with "${command`tasd validate`}".`, more)];
  }
  const message = `tasd cannot tell whether the kubelet starts. reservedMemory must match the memory of ${hidden}, which comes from ${platform.name}.`;
  const hint = platform.reservationHint ?? `Set memory in ${hidden}, so that the sum can be checked.`;
  return [fault('PlatformShare', message, hint, more)];
}

/**
 * Adapts a finding's fix to the platform, so that the fix changes what the user wrote and not the platform's defaults.
 */
function forPlatform({ platform, config, written, flagged }: KubeletFile, finding: Finding): Finding {
  const { setting } = finding;
  if (!setting?.fix) return finding;
  const fix = { ...setting.fix };
  for (const field of RESERVATIONS.filter(
    (each) => each in fix && !(each in flagged) && valueAt(platform.defaults, [each]),
  ))
    fix[field] = pick(fix[field] as Fields, Object.keys(written[field] ?? {}));
  const cgroups = ['kubeReservedCgroup', 'systemReservedCgroup'];
  const isPlatforms = cgroups.every((field) => !written[field] && !flagged[field]);
  const isEnforced = config.enforceNodeAllocatable?.some((name) => name.includes('reserved'));
  if (fix.reservedSystemCPUs !== '' || !isPlatforms || isEnforced || !isCpuList(config.reservedSystemCPUs))
    return { ...finding, setting: { ...setting, fix } };
  return {
    ...finding,
    message: `${finding.message} ${platform.name} sets both reserved cgroups, unless the file empties them.`,
    setting: { ...setting, fix: Object.fromEntries(cgroups.map((field) => [field, ''])) },
  };
}

/**
 * Checks settings from a file, which no kubelet has started with yet.
 * It also reports what would be wrong after tasd's fix.
 */
export function checkKubeletFile(file: KubeletFile, target: TargetPolicy = {}): Finding[] {
  const { config, findings, hidden, minor, platform } = file;
  const isUnknowable = ({ subject, setting }: Finding) =>
    (hidden && setting?.name === 'memory') || (platform.withoutMemoryManager && subject === 'memory manager');
  const settings = checkKubelet(config, undefined, target)
    .filter((each) => !isUnknowable(each))
    .map((each) => forPlatform(file, each));
  const obstacles = obstaclesIn(withFix(config, fragmentFor(settings)), { minor });
  // An unknown CPU manager option is only a warning for a running kubelet.
  // For a file, `obstacles` reports it as an error, so the warning is dropped.
  const isNamed = ({ setting }: Finding) =>
    setting?.name === 'policy options' && !CPU_OPTIONS.includes(setting.detected);
  return [
    ...findings,
    ...hiddenSum(file),
    ...checkGates(config, minor),
    ...enforcement(config),
    ...eviction(config),
    ...imageCollection(config),
    ...swap(config),
    ...shutdown(config),
    ...obstacles,
    ...settings.filter((each) => !isNamed(each)),
  ];
}
