import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';
import { yamlModule } from './scripts/yaml-module.js';

/** Without earlier timings Vitest starts the largest files first, and a short but slow one would end the run alone. */
class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification) =>
      /\/(kills|convergence|faults|manual|fleet|pools)\.test/.test(moduleId)
        ? 0
        : moduleId.includes('/e2e/')
          ? 1
          : 2;
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  plugins: [
    { name: 'manifests', transform: (text, id) => (id.endsWith('.yaml') ? yamlModule(text) : undefined) },
  ],
  test: {
    // The other folders have scripts of their own, which name them.
    include: [`test/${process.env.TASD_TEST_FOLDER ?? '{unit,e2e}/*'}/*.test.ts`],
    globalSetup: 'test/cluster/install.ts',
    // A worker keeps its modules and its control plane from file to file, and spends much of its time waiting.
    isolate: false,
    // The files of test/numa share one machine, so they take turns in one worker.
    maxWorkers: process.env.TASD_TEST_FOLDER === 'numa' ? 1 : 4,
    // The control planes share the cores, so spare Go threads only spin. Memory is cheaper than collecting it.
    env: { GOMAXPROCS: '1', GOGC: '400', GOMEMLIMIT: '700MiB', GODEBUG: 'madvdontneed=0,asyncpreemptoff=1' },
    // On shared cores, a command may take seconds to make its first request.
    expect: { poll: { timeout: 30_000 } },
    sequence: { sequencer: SlowestFirst },
    testTimeout: process.env.TASD_TEST_FOLDER ? 300_000 : 120_000,
    hookTimeout: process.env.TASD_TEST_FOLDER ? 600_000 : 180_000,
  },
});
