import type { KubeObject } from '../objects.js';

/**
 * The proof that one object may be written in one way. Every write needs a warrant, and goes to the warrant's object.
 * Only engine/plan/gate.ts and the files named warrants.ts may make a warrant, which ESLint enforces.
 */
export class Warrant<
  Verb extends 'create' | 'update' | 'delete' | 'evict',
  T extends KubeObject = KubeObject,
> {
  /** A private member keeps the type checker from taking a plain object, or a changed copy, for a warrant. */
  declare private readonly issued: true;

  constructor(
    readonly verb: Verb,
    /** The object as it was read. For a creation, it is the manifest. */
    readonly object: T,
  ) {}

  /** The warrant for a further update of this object. `written` is what the server returned for the last update. */
  after(this: Warrant<'update'>, written: KubeObject): Warrant<'update'> {
    if (written.metadata.uid !== this.object.metadata.uid)
      throw new Error('A warrant is for one object only.');
    return new Warrant('update', written);
  }
}
