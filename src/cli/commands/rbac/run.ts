import { toYaml } from '../../../base/yaml.js';
import { rolesFor } from '../../../library/rbac.js';
import { type Call, EXIT } from '../../call.js';

export async function run(call: Call): Promise<number> {
  const { out } = call.terminal;
  const items = await rolesFor({
    ...(await call.options()),
    commands: call.args,
    serviceAccount: call.text('service-account'),
    orphan: call.has('orphan'),
    skipKubelets: call.has('skip-kubelets'),
  });
  const list = { apiVersion: 'v1', kind: 'List', items };
  if (call.json) out.json(list);
  else out.write(toYaml(list));
  return EXIT.done;
}
