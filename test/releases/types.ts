// Compares a release's types (Then) with today's (Now). Each check gives the names of what broke, or never.

export type None<Broken extends never> = Broken;

type Plain = string | number | boolean | null | AbortSignal;
type Callback = (...args: never[]) => unknown;
type Field<T, Key> = T extends unknown ? (Key extends keyof T ? T[Key] : never) : never;

/** The keys and values that are gone, at any depth. Assignability alone would miss an optional key. */
export type Lost<Then, Now, At extends string> = [Now] extends [never]
  ? At
  : unknown extends Then
    ? never
    : Then extends undefined | Callback
      ? never
      : Then extends Plain
        ? Then extends Now
          ? never
          : At
        : Then extends readonly (infer Item)[]
          ? Lost<Item, Field<Extract<Now, readonly unknown[]>, number>, `${At}[]`>
          : {
              [Key in keyof Then & string]: Lost<Then[Key], Field<Now, Key>, `${At}.${Key}`>;
            }[keyof Then & string];

/** A result may have gained values, such as another action. */
type Open<T> = T extends string ? string : T extends object ? { [Key in keyof T]: Open<T[Key]> } : T;

/** Events may be added, so `BrokenEvents` stands in for the check of `onEvent`. */
type Given<Args> = { [Index in keyof Args]: WithoutEvents<Args[Index]> };
type WithoutEvents<T> = T extends object ? Omit<T, 'onEvent'> : T;

type BrokenResult<Then, Now, At extends string> =
  Lost<Then, Now, At> | ([Now] extends [Open<Then>] ? never : At);

type Signature<T> = T extends (...args: infer Args) => infer Result
  ? { args: Args; result: Awaited<Result>; later: Result extends Promise<unknown> ? true : false }
  : T extends new (...args: infer Args) => infer Result
    ? { args: Args; result: Result; later: false }
    : { args: []; result: T; later: false };

/** A function or class must take what it took, and give what it gave. */
export type BrokenValue<Then, Now, At extends string> =
  | (Given<Signature<Then>['args']> extends Signature<Now>['args'] ? never : `arguments of ${At}`)
  | (Signature<Then>['later'] extends Signature<Now>['later'] ? never : `promise of ${At}`)
  | Lost<Signature<Then>['args'], Signature<Now>['args'], `arguments of ${At}`>
  | BrokenResult<Signature<Then>['result'], Signature<Now>['result'], `result of ${At}`>;

type EventOf<Options> =
  Field<Options, 'onEvent'> extends ((event: infer Event) => void) | undefined ? Event : never;

/** Each event that `onEvent` got must still have its keys. */
export type BrokenEvents<Then, Now, Type = Field<EventOf<Then>, 'type'>> = Type extends string
  ? BrokenResult<EventOf<Then> & { type: Type }, EventOf<Now> & { type: Type }, `event ${Type}`>
  : never;
