import { toYaml } from '../../base/yaml.js';
import { runRbac } from '../../operations/rbac.js';
import { type Call, EXIT } from '../call.js';

export async function run(call: Call): Promise<number> {
  const { out } = call.terminal;
  const choice = {
    commands: call.args,
    serviceAccount: call.text('service-account'),
    skipKubelets: call.has('skip-kubelets'),
  };
  const list = { apiVersion: 'v1', kind: 'List', items: runRbac(await call.stackRequest(), choice) };
  if (call.json) out.json(list);
  else out.write(toYaml(list));
  return EXIT.done;
}
