import { runSnapshot } from '../../operations/snapshot.js';
import { type Call, EXIT } from '../call.js';

export async function run(call: Call): Promise<number> {
  const { snapshot, ...report } = await runSnapshot(await call.stackRequest(), {
    selector: call.text('selector'),
  });
  if (!snapshot) await call.present(report, () => undefined);
  else await call.progress.close().then(() => call.terminal.out.json(snapshot, ''));
  return snapshot ? EXIT.done : EXIT.failed;
}
