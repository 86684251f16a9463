/** How long an answer stands for the cluster once it has come. */
const FRESH_MS = 1000;

/** Reads that a run makes before it knows that it needs them, which saves it a round trip. */
export class ReadAhead {
  private readonly answers = new Map<string, { readonly answer: Promise<unknown>; cameAt: number }>();

  /** The answer that was read ahead, or else that of `read`, which with `keep` serves the next. */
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

  /** From here on, every read asks the server. */
  forget(): void {
    this.answers.clear();
  }
}
