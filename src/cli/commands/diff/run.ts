import { upperFirst } from 'es-toolkit';
import { count } from '../../../base/text.js';
import { describe } from '../../../kube/objects.js';
import { diff } from '../../../library/deploy.js';
import { type Call, EXIT } from '../../call.js';
import { printDiffs } from '../../views/changes.js';

export async function run(call: Call): Promise<number> {
  const report = await diff(await call.options());
  const changes = report.objects.filter(({ action }) => action !== 'unchanged' && action !== 'kept');
  const verdict =
    changes.length > 0 ? `a deploy would change ${count(changes.length, 'object')}` : 'no changes';
  const view = () => {
    printDiffs(call.terminal.out, report.objects);
    // A NodeResourceTopology that is left over has no diff, since it is not one of the manifests.
    for (const each of changes.filter(({ diff: text }) => !text))
      call.terminal.out.line(`# ${describe(each)} would be ${each.action}.`);
    // A fleet's table has the verdict.
    if (report.ok && call.verbosity > 0 && !call.member) call.terminal.err.line(`${upperFirst(verdict)}.`);
  };
  await call.present(report, view, report.ok ? verdict : '');
  return !report.ok ? EXIT.failed : changes.length > 0 ? EXIT.no : EXIT.done;
}
