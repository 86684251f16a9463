import { expect, test } from 'vitest';
import { render } from '../../../src/index.js';
import { COMPONENT_LABEL } from '../../../src/kube/labels.js';
import { refOf } from '../../../src/kube/objects.js';
import { COMPONENTS } from '../../../src/stack/components/registry.js';
import type { ConfigInput } from '../../../src/stack/config/config.js';
import { configFrom } from '../../../src/stack/config/load.js';
import { type Extra, splitConfig } from '../../../src/stack/config/spec.js';
import { refuseMovesFromRouting } from '../../../src/stack/customise/extras.js';
import { configMap } from '../../e2e/objects.js';
import { complaint } from '../files.js';

const annotated = (annotations: object) => configMap('mine', {}, { annotations });

test.each<[string, object, string, string]>([
  ['that names nothing', { extra: [configMap('mine')] }, 'scheduler', 'tas-scheduler'],
  ['in a namespace of its own', { extra: [configMap('ops/mine')] }, 'scheduler', 'ops'],
  ['that names routing', { extra: [annotated({ 'tasd/component': 'routing' })] }, 'routing', 'default'],
  ['under routing', { routing: { enabled: true, extra: [configMap('mine')] } }, 'routing', 'default'],
])('with routing on, an extra %s has its place', async (_name, config, component, namespace) => {
  const objects = await render({ config: { routing: { enabled: true }, ...config } });
  expect(objects.find(({ metadata }) => metadata.name === 'mine')?.metadata).toMatchObject({
    namespace,
    labels: { [COMPONENT_LABEL]: component },
  });
});

const deployOverRouting = (extra: Extra) => () =>
  refuseMovesFromRouting({ ...splitConfig(configFrom({})).spec, extras: [extra] }, COMPONENTS, [
    refOf(configMap('default/mine')),
  ]);

test('an extra that an earlier release gave to routing does not leave its namespace unasked', () => {
  expect(deployOverRouting({ object: configMap('mine') })).toThrow('would move ConfigMap default/mine');
});

test.each<[string, Extra]>([
  ['names its namespace', { object: configMap('default/mine') }],
  ['is listed under routing', { component: 'routing', object: configMap('mine') }],
  ['is given to another component', { object: annotated({ 'tasd/component': 'rte' }) }],
  ['routing does not have', { object: configMap('other') }],
])('an extra that %s is not refused', (_name, extra) => {
  expect(deployOverRouting(extra)).not.toThrow();
});

test.each(['pre-install', 'post-upgrade', 'pre-delete, post-install'])(
  'a Helm hook for %s is refused',
  async (hook) => {
    const config = { extra: [annotated({ 'helm.sh/hook': hook })] } as ConfigInput;
    expect(await complaint(render({ config }))).toMatch(/upgrade hooks.*ConfigMap mine/);
  },
);
