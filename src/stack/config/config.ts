import * as z from 'zod/mini';
import { API_VERSION, configSchema } from './schema.js';

export const DEFAULT_CONFIG = z.parse(configSchema, { apiVersion: API_VERSION, kind: 'Config' });

/** The effective settings. The type is inferred from a value, so that the published types do not depend on zod. */
export type Config = typeof DEFAULT_CONFIG;

type Sparse<T> = T extends readonly unknown[]
  ? T
  : T extends object
    ? { readonly [K in keyof T]?: Sparse<T[K]> }
    : T;

/** Settings as in tasd.yaml, any of which may be left out. */
export type ConfigInput = Sparse<Config>;
