import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

export default defineConfig({
  plugins: base.plugins,
  test: { include: ['test/node/*.test.ts'], testTimeout: 180_000, hookTimeout: 180_000 },
});
