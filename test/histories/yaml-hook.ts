import { readFile } from 'node:fs/promises';
import type { LoadHook } from 'node:module';
import { yamlModule } from '../../scripts/yaml-module.js';

/** Lets Node import the manifests, as the build and Vitest do. */
export const load: LoadHook = async (url, context, next) =>
  url.endsWith('.yaml')
    ? { format: 'module', source: yamlModule(await readFile(new URL(url), 'utf8')), shortCircuit: true }
    : next(url, context);
