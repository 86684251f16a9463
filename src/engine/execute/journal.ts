import { keyOf, type KubeObject, refOf } from '../../kube/objects.js';
import type { JournalEntry } from '../state/inventory.js';

/** Every change that a run has begun, in order. An entry is made before the write, whose reply may never come. */
export class Journal {
  private readonly byKey = new Map<string, JournalEntry>();

  get entries(): JournalEntry[] {
    return [...this.byKey.values()];
  }

  /** Continues the journal of a run that was killed. */
  resume(entries: readonly JournalEntry[]): void {
    for (const entry of entries) this.byKey.set(keyOf(entry.ref), entry);
  }

  note(component: string, object: KubeObject, before: KubeObject | undefined): void {
    if (!this.byKey.has(keyOf(object)))
      this.byKey.set(keyOf(object), { component, ref: refOf(object), before });
  }
}
