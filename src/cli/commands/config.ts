import { asJson } from '../../base/data.js';
import { usageError } from '../../base/errors.js';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { DEPLOY_FLAGS } from '../flags/common.js';
import { flag } from '../flags/flag.js';
import { BUILDING } from '../flags/shared.js';
import { CONNECTION, DEPLOYING } from '../uses.js';

export const configCommand = defineCommand({
  name: 'config',
  argument: '<print|schema|get> [component]',
  choices: ['print', 'schema', 'get'],
  helpGroup: 'Hand over to other tools',
  summary: 'print the effective config, its JSON Schema, or the installed config',
  examples: ['config print --updater-type nfd > tasd.yaml', 'config schema', 'config get > tasd.yaml'],
  flags: [
    flag('--revision N', '', "get: that revision's config"),
    flag('--show-secrets', '', "get: print Secrets' values"),
    ...DEPLOY_FLAGS.filter(({ sets }) => sets),
  ],
  groups: ['Waiting', ...BUILDING],
  takesConfig: true,
  uses: ([verb]) => (verb === 'get' ? CONNECTION : [...DEPLOYING, 'remove']),
  format: 'yaml',
  load: async () => ({
    ...(await import('../../install/get-config.js')),
    ...(await import('../../stack/config/json-schema.js')),
    ...(await import('../../base/yaml.js')),
  }),

  async run(call, { getConfig, jsonSchema, toYaml }) {
    const { out } = call.terminal;
    const print = (config: object) => (call.json ? out.json(config) : out.write(toYaml(asJson(config))));
    if (call.choice() === 'get') {
      const chosen = {
        component: call.args[1],
        revision: call.integer('revision'),
        showSecrets: call.has('show-secrets'),
      };
      const report = await getConfig({ ...(await call.options()), ...chosen });
      if (report.config) print(report.config);
      else await call.present(report, () => undefined);
      return report.ok ? EXIT.done : EXIT.failed;
    }
    if (call.args.length > 1 || call.wasGiven('revision') || call.wasGiven('show-secrets'))
      throw usageError('Only "config get" takes a component, --revision or --show-secrets.', 'Leave it out.');
    if (call.choice() === 'schema') out.json(jsonSchema());
    else print(await call.config());
    return EXIT.done;
  },
});
