import yaml from 'js-yaml';
import type { ConfigMap } from '../cluster/models.js';

/** The scheduler's config among some objects, without the plugin that a stock kube-scheduler lacks. */
export function stockConfigIn(items: readonly ConfigMap[]): object {
  const rendered = yaml.load(
    items.find(({ kind }) => kind === 'ConfigMap')?.data?.['scheduler-config.yaml'] ?? '',
  );
  const isPlugin = (item: unknown) => (item as { name?: string }).name === 'NodeResourceTopologyMatch';
  const stock = JSON.stringify(rendered, (_key, value: unknown) =>
    Array.isArray(value) ? value.filter((item) => !isPlugin(item)) : value,
  );
  return JSON.parse(stock) as object;
}
