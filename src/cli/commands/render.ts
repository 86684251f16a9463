import { usageError } from '../../base/errors.js';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { pool, reuse } from '../flags/common.js';
import { flag } from '../flags/flag.js';
import { BUILDING } from '../flags/shared.js';
import { STACK } from '../uses.js';

export const renderCommand = defineCommand({
  name: 'render',
  knownAs: ['template'],
  argument: '[component...]',
  helpGroup: 'Hand over to other tools',
  summary: 'print the manifests, with no cluster',
  examples: [
    'render rte',
    'render -P kubernetes:v1.33 --output-dir stack',
    'render -f tasd.yaml --helm-chart chart',
  ],
  flags: [
    reuse,
    flag('--show-secrets', '', "with --reuse-config, print the stored Secrets' values"),
    pool,
    flag('--helm-chart DIR', '', 'write a Helm chart'),
    flag('--output-dir DIR', '', 'write one file an object, and a kustomization.yaml'),
  ],
  groups: BUILDING,
  takesConfig: true,
  uses: STACK,
  format: 'yaml',
  load: async () => ({
    ...(await import('../../install/render.js')),
    ...(await import('../../install/render/chart.js')),
    ...(await import('../../install/render/kustomization.js')),
    ...(await import('../../base/yaml.js')),
  }),

  async run(call, { render, writeChart, writeKustomization, toYaml }) {
    const { out } = call.terminal;
    const options = await call.options();
    const items = await render({ ...options, showSecrets: call.has('show-secrets') });
    const warn = (message: string) => options.onEvent?.({ type: 'warning', message });
    const [directory, chart] = [call.text('output-dir'), call.text('helm-chart')];
    if (directory !== undefined && chart !== undefined)
      throw usageError('--output-dir and --helm-chart both say where to write.', 'Keep one.');
    const files =
      chart !== undefined
        ? await writeChart(chart, items, warn)
        : directory !== undefined && (await writeKustomization(directory, items, warn));
    if (call.json) out.json({ apiVersion: 'v1', kind: 'List', items });
    else if (files) out.line(files.join('\n'));
    else out.write(items.map((item) => `---\n${toYaml(item)}`).join(''));
    return EXIT.done;
  },
});
