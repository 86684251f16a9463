import { expect, test } from 'vitest';
import type { Exchange } from '../cluster/relay.js';
import { Harness } from './harness.js';

const h = new Harness();
const QUIET_MS = 700;

/**
 * Counts the round trips that a command makes one after the other: requests are held until tasd has
 * no more to send, and then answered together. Watches and lock renewals hold nothing up.
 */
async function count(command: string): Promise<{ roundTrips: number; requests: number }> {
  const relay = await h.relay();
  const held: Exchange[] = [];
  let [roundTrips, requests] = [0, 0];
  let quiet: NodeJS.Timeout | undefined;
  relay.handle = (exchange) => {
    if (
      exchange.watches ||
      (exchange.method === 'PATCH' && exchange.path.includes('/leases/') && exchange.body.includes('"uid"'))
    )
      return exchange.forward();
    held.push(exchange);
    requests++;
    clearTimeout(quiet);
    quiet = setTimeout(() => {
      roundTrips++;
      for (const each of held.splice(0)) void each.forward();
    }, QUIET_MS);
    return undefined;
  };
  await h.ok(command, relay.via);
  expect(relay.connections).toBe(1);
  return { roundTrips, requests };
}

test('a deploy, its rerun, diff and validate keep to their numbers of round trips and requests', async () => {
  await h.ok('deploy api --wait');
  expect(await count('deploy --wait')).toEqual({ roundTrips: 7, requests: 60 });
  expect(await count('deploy --wait')).toEqual({ roundTrips: 3, requests: 39 });
  expect(await count('diff')).toEqual({ roundTrips: 1, requests: 33 });
  expect((await count('validate')).roundTrips).toBe(2);
});

test('recording a revision costs a changing deploy one round trip', async () => {
  await h.ok('deploy rte --wait');
  const recorded = await count('deploy rte --updater-verbose 2');
  // The lock with the facts and the objects, the dry run, the revision, the write, and the lock's release with the outcome.
  expect(recorded.roundTrips).toBe(5);
});
