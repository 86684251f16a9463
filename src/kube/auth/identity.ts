/** The credentials that a request presents to the API server. */
export interface Identity {
  readonly headers: Readonly<Record<string, string | string[]>>;
  readonly cert?: string;
  readonly key?: string;
  readonly expires: number;
}
