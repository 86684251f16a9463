import * as z from 'zod/mini';
import { asJson } from '../../../base/data.js';
import { usageError } from '../../../base/errors.js';
import { toYaml } from '../../../base/yaml.js';
import { getConfig } from '../../../library/history.js';
import { configSchema } from '../../../stack/config/schema.js';
import { type Call, EXIT } from '../../call.js';

async function get(call: Call): Promise<number> {
  const choice = {
    component: call.args[1],
    revision: call.integer('revision'),
    showSecrets: call.has('show-secrets'),
  };
  const report = await getConfig({ ...(await call.options()), ...choice });
  const { out } = call.terminal;
  if (!report.config) await call.present(report, () => undefined);
  else if (call.json) out.json(report.config);
  else out.write(toYaml(report.config));
  return report.ok ? EXIT.done : EXIT.failed;
}

export async function run(call: Call): Promise<number> {
  const { out } = call.terminal;
  if (call.choice() === 'get') return get(call);
  if (call.args.length > 1 || call.wasGiven('revision') || call.wasGiven('show-secrets'))
    throw usageError('Only "config get" takes a component, --revision or --show-secrets.', 'Leave it out.');
  if (call.choice() === 'schema')
    out.json({ title: 'tasd.yaml', ...z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7' }) });
  else if (call.json) out.json(await call.config());
  else out.write(toYaml(asJson(await call.config())));
  return EXIT.done;
}
