import { pick, uniq } from 'es-toolkit';
import { groupBy } from '../../base/data.js';
import { errorsIn, type Finding, type Problem } from '../../base/finding.js';
import type { ComponentStatus } from './components.js';

type Sample = readonly [labels: Readonly<Record<string, string | undefined>>, value: number | boolean];

/** The fields of a `status` report from which the metrics are made. */
export interface StatusMetricsInput {
  readonly ok: boolean;
  readonly errors: readonly Problem[];
  readonly components: readonly ComponentStatus[];
  readonly findings: readonly Pick<Finding, 'severity' | 'reason'>[];
}

export function gauge(name: string, help: string, samples: readonly Sample[]): string {
  const escape = (text: string) => text.replace(/[\\"]/g, '\\$&').replace(/\p{Cc}/gu, ' ');
  const lines = samples.map(([labels, value]) => {
    const pairs = Object.entries(labels).flatMap(([key, text]) => (text ? `${key}="${escape(text)}"` : []));
    return `tasd_${name}${pairs.length > 0 ? `{${pairs.join()}}` : ''} ${Number(value)}\n`;
  });
  return `# HELP tasd_${name} ${help}\n# TYPE tasd_${name} gauge\n${lines.join('')}`;
}

/**
 * Formats a `status` report in Prometheus' text format.
 * No label names a node, so the number of series does not grow with the cluster.
 */
export function metricsOf(
  { ok, errors, components, findings }: StatusMetricsInput,
  time: number | null = Date.now(),
): string {
  const checked = errors.length === 0;
  const counts = [...groupBy(findings, ({ severity, reason }) => `${severity} ${reason}`).values()];
  // A check that failed and found nothing says nothing about the stack.
  const decided = checked || errorsIn(findings).length > 0;
  return [
    gauge('check_success', 'Whether the last check could read all that it needs.', [[{}, checked]]),
    gauge(
      'check_timestamp_seconds',
      'When the last check ended.',
      time === null ? [] : [[{}, Math.floor(time / 1000)]],
    ),
    gauge(
      'check_error',
      'Why the last check failed.',
      uniq(errors.map(({ reason }) => reason)).map((reason) => [{ reason }, 1]),
    ),
    gauge('healthy', 'Whether the stack works. Absent while that is unknown.', decided ? [[{}, ok]] : []),
    gauge(
      'component_ready',
      'Whether all objects of a component, or of one of its pools, are there and ready.',
      components.map(({ name, pool, ready }) => [{ component: name, pool }, ready]),
    ),
    gauge(
      'component_info',
      'The version of each component, and who manages it.',
      components.map(({ name, pool, version, tool }) => [
        { component: name, pool, version, managed_by: tool },
        1,
      ]),
    ),
    gauge(
      'findings',
      'How many findings "tasd status" has for each reason.',
      counts.map((group) => [pick(group[0], ['severity', 'reason']), group.length]),
    ),
  ].join('');
}
