import { snapshot } from '../../../library/snapshot.js';
import { type Call, EXIT } from '../../call.js';

export async function run(call: Call): Promise<number> {
  const { snapshot: file, ...report } = await snapshot(await call.options());
  if (!file) await call.present(report, () => undefined);
  else await call.progress.close().then(() => call.terminal.out.json(file, ''));
  return file ? EXIT.done : EXIT.failed;
}
