import { usageError } from '../../../base/errors.js';
import { toYaml } from '../../../base/yaml.js';
import { writeChart } from '../../../install/render/chart.js';
import { writeKustomization } from '../../../install/render/kustomization.js';
import { Recorder } from '../../../kube/recorder.js';
import { render } from '../../../library/render.js';
import { type Call, EXIT } from '../../call.js';

export async function run(call: Call): Promise<number> {
  const { out } = call.terminal;
  const options = await call.options();
  const items = await render({ ...options, showSecrets: call.has('show-secrets') });
  const { warn } = new Recorder(options.onEvent);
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
}
