import { expect, test } from 'vitest';
import { Loan } from '../../cluster/reuse.js';

test('the next test file gets the same control plane as new, or another if that cannot be', async () => {
  const first = await Loan.take();
  const { api } = first.plane;
  const body = { metadata: { name: 'left' } };
  await api.send({ method: 'POST', path: '/api/v1/namespaces/default/secrets', action: 'plant', body });
  expect(await first.baseline.added()).toEqual(['Secret default/left']);
  await first.giveBack();

  const second = await Loan.take();
  expect(second.plane).toBe(first.plane);
  expect(await api.list({ apiVersion: 'v1', kind: 'Secret' })).toEqual([]);
  await api.send({
    method: 'PATCH',
    path: '/api/v1/namespaces/default',
    action: 'edit',
    contentType: 'application/merge-patch+json',
    body: { metadata: { labels: { left: 'behind' } } },
  });
  await second.giveBack();
  expect(api.signal.aborted).toBe(true);
});
