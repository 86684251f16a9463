import { expect, test } from 'vitest';
import type { Exchange } from '../../cluster/relay.js';
import { Harness } from '../harness.js';

const h = new Harness();
const QUIET_MS = 700;

const isLease = ({ path }: Exchange) => path.includes('/leases/');

/** Whether a request is made or not depending on the clock. `earlier` are those that were counted before it. */
function dependsOnTime(exchange: Exchange, earlier: readonly Exchange[]): boolean {
  const { method, path, body } = exchange;
  // A renewal of the lock, or a second try at a release that crossed one.
  if (isLease(exchange))
    return (
      (method === 'PATCH' && body.includes('"uid"')) ||
      earlier.some((each) => isLease(each) && each.method === 'DELETE')
    );
  // A rollout that stands still for a second makes tasd look for the cause.
  const rollsOut = earlier.some((each) => each.writes && /\/(daemonsets|deployments)\//.test(each.path));
  return rollsOut && /\/(events|nodes|tas-scheduler\/pods)(\?|$)/.test(path);
}

/**
 * Counts the round trips that a command makes one after the other: requests are held until tasd has
 * all its answers and no more to send, and are then answered together. Watches hold nothing up.
 */
async function count(command: string): Promise<{ roundTrips: number; requests: number }> {
  const relay = await h.relay();
  const [counted, held]: [Exchange[], Exchange[]] = [[], []];
  let roundTrips = 0;
  let answering = false;
  let quiet: NodeJS.Timeout | undefined;
  const awaitQuiet = () => {
    clearTimeout(quiet);
    if (!answering && held.length > 0) quiet = setTimeout(() => void answer(), QUIET_MS);
  };
  const answer = async () => {
    roundTrips++;
    answering = true;
    await Promise.all(held.splice(0).map((each) => each.forward()));
    answering = false;
    awaitQuiet();
  };
  relay.handle = (exchange) => {
    if (exchange.watches || dependsOnTime(exchange, counted)) return exchange.forward();
    counted.push(exchange);
    held.push(exchange);
    awaitQuiet();
    return undefined;
  };
  await h.ok(command, relay.via);
  expect(relay.connections).toBe(1);
  return { roundTrips, requests: counted.length };
}

/** Fewer round trips or requests pass, so that an improvement needs no change here. */
async function expectAtMost(command: string, roundTrips: number, requests = Infinity): Promise<void> {
  const counted = await count(command);
  expect(counted.roundTrips, `the round trips of ${command}`).toBeGreaterThan(0);
  expect(counted.roundTrips, `the round trips of ${command}`).toBeLessThanOrEqual(roundTrips);
  expect(counted.requests, `the requests of ${command}`).toBeLessThanOrEqual(requests);
}

test('a deploy, its rerun, diff and validate keep within their numbers of round trips and requests', async () => {
  await h.ok('deploy api --wait');
  await expectAtMost('deploy --wait', 7, 61);
  await expectAtMost('deploy --wait', 3, 40);
  await expectAtMost('diff', 1, 34);
  await expectAtMost('validate', 2);
});

test('recording a revision costs a changing deploy at most one round trip', async () => {
  await h.ok('deploy rte --wait');
  // The lock with the facts and the objects, the dry run, the revision, the write, and the lock's release with the outcome.
  await expectAtMost('deploy rte --updater-verbose 2', 5);
});
