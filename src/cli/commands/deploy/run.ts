import { deploy } from '../../../library/deploy.js';
import type { Call } from '../../call.js';
import { followChanges, presentChanges } from '../../changes.js';

export async function run(call: Call): Promise<number> {
  followChanges(call);
  return presentChanges(call, await deploy(await call.options()));
}
