import { runDeploy } from '../../operations/deploy.js';
import type { Call } from '../call.js';
import { runChanges } from '../changes.js';

export async function run(call: Call, more?: object): Promise<number> {
  const request = await call.stackRequest();
  return runChanges(call, () => runDeploy(request, call.has('dry-run') ? 'dry run' : 'deploy'), more);
}
