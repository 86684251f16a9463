/** How long an answer may be reused after it has arrived. */
const FRESH_MS = 1000;

/** A short-lived cache for reads that a run starts before it knows that it needs them. That saves a round trip. */
export class ReadAhead {
  private readonly answers = new Map<string, { readonly answer: Promise<unknown>; cameAt: number }>();

  /**
   * Returns the cached answer for `key` if it is fresh, and else calls `read`. With `keep`, the new answer is cached.
   */
  answer<T>(key: string, read: () => Promise<T>, keep = false): Promise<T> {
    const early = this.answers.get(key);
    if (early && performance.now() - early.cameAt < FRESH_MS) return early.answer as Promise<T>;
    const entry = { answer: read(), cameAt: Infinity };
    const note = () => (entry.cameAt = performance.now());
    if (!keep) return entry.answer;
    this.answers.set(key, entry);
    entry.answer.then(note, note);
    return entry.answer;
  }

  /** Drops the cached answers, so that the next reads ask the server. */
  forget(): void {
    this.answers.clear();
  }
}
