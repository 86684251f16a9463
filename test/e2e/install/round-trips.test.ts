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

test('a deploy, its rerun, diff and validate keep to their numbers of round trips and requests', async () => {
  await h.ok('deploy api --wait');
  expect(await count('deploy --wait')).toEqual({ roundTrips: 7, requests: 61 });
  expect(await count('deploy --wait')).toEqual({ roundTrips: 3, requests: 40 });
  expect(await count('diff')).toEqual({ roundTrips: 1, requests: 34 });
  expect((await count('validate')).roundTrips).toBe(2);
});

test('recording a revision costs a changing deploy one round trip', async () => {
  await h.ok('deploy rte --wait');
  const recorded = await count('deploy rte --updater-verbose 2');
  // The lock with the facts and the objects, the dry run, the revision, the write, and the lock's release with the outcome.
  expect(recorded.roundTrips).toBe(5);
});
