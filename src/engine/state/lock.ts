import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { command } from '../../base/command.js';
import { failure, restate } from '../../base/errors.js';
import { sleep, StateTimer, whileWaiting } from '../../base/time.js';
import { ApiError, hasCode, retryOnConflict } from '../../kube/client/errors.js';
import type { Writer } from '../../kube/client/writer.js';
import { LEASE } from '../../kube/kinds.js';
import { MANAGED_BY, recommendedLabels } from '../../kube/labels.js';
import { describe, type Ref } from '../../kube/objects.js';
import type { Recorder } from '../../kube/recorder.js';
import type { Lease } from '../../kube/types.js';
import { waitFor } from '../wait/wait.js';
import { describeOwner, RECORDS_NAMESPACE } from './ownership.js';
import { toDeleteRecord, toWriteRecord } from './warrants.js';

const DURATION_S = 12;
const RENEW_MS = 2000;
/** Writes stop this long before another run may take over. */
const MARGIN_MS = 4000;
const RELEASE_MS = 3000;
const UNANSWERED = 'the API server does not answer in time';
const renewalHint = () =>
  `Look for an admission webhook on Leases that hangs or refuses (${command`kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations`}), and check the health of the API server.`;

/**
 * The current time by the monotonic clock and by the wall clock. The monotonic clock stops while the machine sleeps.
 */
const moment = () => ({ monotonic: performance.now(), wall: Date.now() });
const ageOf = ({ monotonic, wall }: ReturnType<typeof moment>) =>
  Math.max(performance.now() - monotonic, Date.now() - wall);

export function lockRef(name = 'tasd-lock'): Ref {
  return { apiVersion: LEASE.apiVersion, kind: LEASE.kind, namespace: RECORDS_NAMESPACE, name };
}

/** Lets only one run at a time change the cluster. It is a Lease that exists only while it is held. */
export class Lock {
  /** Whether another run held the lock first, and so may have changed the cluster. */
  contended = false;
  private readonly api: Writer;
  private readonly identity: string;
  private readonly ended = new AbortController();
  private readonly lost = new AbortController();
  private lease?: Lease;
  private confirmed = { monotonic: 0, wall: 0 };
  /** Why the Lease has not been renewed. It is shown if a write times out waiting for a renewal. */
  private trouble = UNANSWERED;
  private renewal?: Promise<void>;

  constructor(
    api: Writer,
    private readonly ref: Ref,
    purpose: string,
  ) {
    this.api = api.with({ urgent: true });
    this.identity = `tasd ${purpose} on ${hostname()} (pid ${process.pid}, ${randomBytes(4).toString('hex')})`;
  }

  /**
   * Returns a client whose requests abort when the lock is lost. Its writes wait while a renewal is overdue, as in an
   * outage.
   */
  guard(api: Writer): Writer {
    return api.until(this.lost.signal).with({ fence: this.fence });
  }

  /** The least time until another run may take the lock, if no renewal succeeds. */
  readonly leftMs = (): number => DURATION_S * 1000 - ageOf(this.confirmed);

  /** Waits until the lock is certain to be held for `leastMs` more. */
  readonly fence = async (signal: AbortSignal, leastMs = MARGIN_MS): Promise<void> => {
    const what = `${describe(this.ref)}, without which tasd writes nothing, to be renewed`;
    try {
      while (this.leftMs() < leastMs) await sleep(100, signal);
    } catch (error) {
      const explained = whileWaiting(error, { what: `${what}: ${this.trouble}`, hint: renewalHint() });
      // `restate` makes the timeout a plain Failure, so that an enclosing wait does not replace the message with its
      // own.
      throw explained === error ? error : restate(explained, () => ({}));
    }
  };

  async acquire(recorder: Recorder): Promise<void> {
    let over: Lease | undefined;
    while (!(await this.claim(this.api, over))) {
      const current = await this.api.get<Lease>(this.ref);
      over = current && !this.holds(current) ? await this.awaitReleaseOrExpiry(current, recorder) : current;
    }
    void this.keepAlive();
  }

  /** Deletes the Lease, under a deadline of its own, since the run's may have passed. */
  async release(recorder: Recorder): Promise<void> {
    this.ended.abort();
    const api = this.api.with({ signal: AbortSignal.timeout(RELEASE_MS) });
    try {
      await this.renewal;
      await retryOnConflict(async (attempt) => {
        const lease = attempt === 1 ? this.lease : await api.get<Lease>(this.ref);
        if (lease && this.holds(lease)) await api.delete(toDeleteRecord(lease), { unchanged: true });
      });
    } catch {
      recorder.warn(`Could not release ${describe(this.ref)}. It expires within ${DURATION_S} s.`);
    }
  }

  private holds(lease: Lease): boolean {
    return lease.spec?.holderIdentity === this.identity;
  }

  private async claim(api: Writer, over: Lease | undefined): Promise<boolean> {
    const sent = moment();
    // A Lease's times need exactly six fractional digits.
    const now = new Date(api.now()).toISOString().replace('Z', '000Z');
    const { apiVersion, kind, namespace, name } = this.ref;
    const metadata = { name, namespace, labels: recommendedLabels('tasd-lock', 'lock') };
    const acquireTime = this.lease?.spec?.acquireTime ?? now;
    const spec = {
      holderIdentity: this.identity,
      leaseDurationSeconds: DURATION_S,
      acquireTime,
      renewTime: now,
    };
    const lease = { apiVersion, kind, metadata, spec };
    try {
      // The resourceVersion in the request decides which run gets the lock. Field ownership does not, hence `force`.
      this.lease = await api.apply<Lease>(toWriteRecord(lease, over), lease, {
        force: true,
        patienceMs: 5000,
      });
    } catch (error) {
      if (hasCode(error, 409) || (over && hasCode(error, 422))) return false;
      throw error;
    }
    [this.confirmed, this.trouble] = [sent, UNANSWERED];
    return true;
  }

  /** Waits until the Lease is gone, or has not changed for its duration by this machine's clock. */
  private async awaitReleaseOrExpiry(first: Lease, recorder: Recorder): Promise<Lease | undefined> {
    if (first.metadata.labels?.[MANAGED_BY] !== 'tasd') {
      throw failure(
        'NotOwned',
        `${describe(first)}, which tasd uses as its lock, belongs to ${describeOwner(first)}.`,
        'Have its owner rename or remove it.',
      );
    }
    this.contended = true;
    const holder = first.spec?.holderIdentity ?? '';
    recorder.info(`Waiting for the lock, which ${holder} holds.`);
    const explain = () => ({
      what: `${describe(first)}, which ${holder} holds`,
      hint: 'Let that run end, then run this one again.',
    });
    let lease: Lease | undefined = first;
    const timer = new StateTimer(first.metadata.resourceVersion);
    await waitFor({ api: this.api, recorder }, first, (informer) => {
      const current = informer.followOne(first, first);
      return () => {
        lease = current();
        const unrenewedMs = timer.msSinceChange(lease?.metadata.resourceVersion ?? '');
        const expired = unrenewedMs > (lease?.spec?.leaseDurationSeconds ?? DURATION_S) * 1000;
        return lease?.spec?.holderIdentity && !expired
          ? { status: 'held by another run', explain }
          : undefined;
      };
    });
    return lease;
  }

  /**
   * Renews the Lease until it is released or lost. This goes on after the run is aborted, since an undo needs the
   * lock.
   */
  private async keepAlive(): Promise<void> {
    const { signal } = this.ended;
    const api = this.api.with({ signal });
    while (!signal.aborted && !this.lost.signal.aborted) {
      // A failed renewal is tried again. Until a renewal succeeds, `fence` holds the run's writes back.
      this.renewal = sleep(RENEW_MS, signal)
        .then(() => this.renew(api))
        .catch((error: unknown) => {
          if (error instanceof ApiError) this.trouble = error.text;
        });
      await this.renewal;
    }
  }

  private async renew(api: Writer): Promise<void> {
    if (await this.claim(api, this.lease)) return;
    const current = await api.get<Lease>(this.ref);
    if (current && this.holds(current)) {
      this.lease = current;
      return;
    }
    const howLost = current ? `taken by ${current.spec?.holderIdentity ?? 'another run'}` : 'deleted';
    this.lost.abort(
      failure(
        'LockLost',
        `The lock ${describe(this.ref)} was ${howLost}, so this run stopped.`,
        'Run the command again.',
      ),
    );
  }
}
