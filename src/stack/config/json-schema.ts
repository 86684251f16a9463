import * as z from 'zod/mini';
import { configSchema } from './schema.js';

/** The schema of tasd.yaml for editors. */
export function jsonSchema(): object {
  return { title: 'tasd.yaml', ...z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7' }) };
}
