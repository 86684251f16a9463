import { expect, test } from 'vitest';
import { UsageError } from '../../src/base/errors.js';
import { onFleet } from '../../src/library/fleet.js';
import { rbac, remove, render } from '../../src/library/operations.js';

const env = { KUBECONFIG: '/missing' };

test.each([
  [{ context: 'staging' }, 'Pass it as config.cluster.context.'],
  [{ kubeconfig: 'other' }, 'Pass it as config.cluster.kubeconfig.'],
  [{ as: 'nobody' }, 'Pass it as config.cluster.as.'],
  [{ wait: true }, 'Pass it as config.wait.'],
  [{ contexts: ['east'] }, 'Call onFleet.'],
  [{ component: 'nfd' }, 'Did you mean "components"?'],
  [{ dry_run: true }, 'Did you mean "dryRun"?'],
  [{ kubeConfig: {} }, 'For a file, set config.cluster.kubeconfig.'],
])('%j is refused, since ignoring it would reach more than was meant', async (options, hint) => {
  await expect(remove({ env, ...(options as object) })).rejects.toMatchObject({ problems: [{ hint }] });
});

test('a fleet and rbac check their options too', async () => {
  await expect(onFleet('remove', { env, contexts: ['east'], ...{ pool: 'a' } })).rejects.toThrow(
    'no option "pool"',
  );
  await expect(rbac({ commands: [] })).rejects.toThrow(UsageError);
});

test("keys that are the caller's own are let through", async () => {
  expect(await render({ components: ['api'], ...{ ticket: 7 } })).toHaveLength(1);
});
