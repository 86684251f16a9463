import * as z from 'zod/mini';
import { asJson } from '../../base/data.js';
import { toYaml } from '../../base/yaml.js';
import { configSchema } from '../../config/schema.js';
import { type Call, EXIT } from '../call.js';

export async function run(call: Call): Promise<number> {
  const { out } = call.terminal;
  if (call.choice() === 'schema')
    out.json({ title: 'tasd.yaml', ...z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7' }) });
  else if (call.json) out.json(await call.config());
  else out.write(toYaml(asJson(await call.config())));
  return EXIT.done;
}
