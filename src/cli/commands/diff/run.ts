import { count } from '../../../base/text.js';
import { diff } from '../../../library/deploy.js';
import { printDiffs, tally } from '../../../output/changes.js';
import { type Call, EXIT } from '../../call.js';

export async function run(call: Call): Promise<number> {
  const report = await diff(await call.stackOptions());
  const changes = report.objects.filter(({ action }) => action !== 'unchanged' && action !== 'kept');
  await call.present(
    report,
    () => {
      printDiffs(call.terminal.out, report.objects);
      if (report.ok && call.verbosity > 0)
        call.terminal.err.line(
          changes.length > 0
            ? `A deploy would change ${count(changes.length, 'object')}: ${tally(changes)}.`
            : 'No changes.',
        );
    },
    !report.ok
      ? ''
      : changes.length > 0
        ? `a deploy would change ${count(changes.length, 'object')}`
        : 'no changes',
  );
  return !report.ok ? EXIT.failed : changes.length > 0 ? EXIT.no : EXIT.done;
}
