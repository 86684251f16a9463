import { defineConfig } from 'vitest/config';
import { yamlModule } from './scripts/yaml-module.js';

export default defineConfig({
  plugins: [
    { name: 'manifests', transform: (text, id) => (id.endsWith('.yaml') ? yamlModule(text) : undefined) },
  ],
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/cluster/install.ts',
    // Each end-to-end file has a control plane of its own, and spends much of its time waiting for it.
    maxWorkers: 4,
    testTimeout: 120_000,
    hookTimeout: 180_000,
  },
});
