import { expect, test } from 'vitest';
import { withIrreversible } from '../../../src/engine/plan/irreversible.js';
import type { Api } from '../../../src/kube/client/api.js';
import { ApiError } from '../../../src/kube/client/errors.js';
import { object } from '../../e2e/objects.js';

const claim = (storage: unknown, status?: object) =>
  object('v1', 'PersistentVolumeClaim', 'ns/data', {
    spec: { resources: { requests: { storage } } },
    status,
  });
const volume = (storage: string, phase?: string) =>
  object('v1', 'PersistentVolume', 'disk', { spec: { capacity: { storage } }, status: phase && { phase } });
const bound = (storage: string) => ({ phase: 'Bound', capacity: { storage } });

/** A server that accepts a lower request, or one that refuses it as servers before 1.32 do. */
const server = (lowers: boolean) =>
  ({
    previewApply: () => (lowers ? Promise.resolve({}) : Promise.reject(new ApiError(422, {}, 'try'))),
  }) as unknown as Api;

test.each<[string, unknown, object, boolean, unknown, boolean]>([
  ['less', '10Gi', bound('20Gi'), true, '20Gi', true],
  ['less, as a number', 1_000_000, bound('20Gi'), true, '20Gi', true],
  ['less, in decimal units', '21G', bound('20Gi'), true, '20Gi', true],
  ['the same, spelt otherwise', '20480Mi', bound('20Gi'), true, '20Gi', false],
  ['more', '30Gi', bound('20Gi'), true, '30Gi', false],
  ['its capacity, during a resize', '10Gi', bound('10Gi'), true, '20Gi', true],
  ['a smaller resize', '15Gi', bound('10Gi'), true, '15Gi', false],
  ['a smaller resize that the server refuses', '15Gi', bound('10Gi'), false, '20Gi', true],
  ['less, before it is bound', '10Gi', { phase: 'Pending' }, true, '10Gi', false],
  ['a malformed size', 'ten', bound('20Gi'), true, 'ten', false],
])(
  'the size that is sent when a claim of 20Gi is to have %s',
  async (_name, wanted, status, lowers, sent, isNoted) => {
    const { manifest, note } = await withIrreversible(server(lowers), claim(wanted), claim('20Gi', status));
    expect([manifest, !!note]).toEqual([claim(sent), isNoted]);
  },
);

test.each([
  ['Bound', '20Gi'],
  ['Available', '10Gi'],
])('a volume of 20Gi that is %s and is to have 10Gi gets %s', async (phase, sent) => {
  const { manifest } = await withIrreversible(server(true), volume('10Gi'), volume('20Gi', phase));
  expect(manifest).toEqual(volume(sent));
});
