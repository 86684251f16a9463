// Tells from a history's own runs which parts have failed. A failing image is drawn only once, so it stands for its part.
import { uniq } from 'es-toolkit';
import { type Run, workloadsSentBy } from './run.js';
import { componentsIn } from './scope.js';
import {
  componentOf,
  failingImageOf,
  installed,
  isWorkload,
  type Item,
  nameOf,
  type State,
  UPDATERS,
} from './state.js';
import { settingsOf } from './steps.js';

function imagesOf(objects: readonly Item[]): string[] {
  return uniq(objects.filter(isWorkload).flatMap((each) => failingImageOf(each) ?? []));
}

/** The components whose parts fail together with an image. */
function componentsOf(image: string): string[] {
  return image.includes('/scheduler:') ? ['scheduler', 'routing'] : UPDATERS;
}

function revisionsIn({ objects }: State): number[] {
  const index = objects.find((each) => nameOf(each) === 'ConfigMap kube-system/tasd-history');
  return (JSON.parse(index?.data?.revisions ?? '[]') as { revision: number }[]).map(
    ({ revision }) => revision,
  );
}

function tries(run: Run, image: string): boolean {
  const { command, result, after } = run;
  return (
    command.verb !== 'remove' &&
    !command.dryRun &&
    result.outcome !== 'refused' &&
    componentsIn(run).some((name) => componentsOf(image).includes(name)) &&
    (JSON.stringify(command).includes(image) ||
      imagesOf([...workloadsSentBy(run), ...after.objects]).includes(image))
  );
}

/** Whether the run stored a new part of these components, or wrote one of their objects. */
function changes({ writes }: Run, components: readonly string[]): boolean {
  const partOf = ({ metadata }: Item) => /^tasd-revision-\d+-(\w+)-/.exec(metadata.name)?.[1];
  return writes.some(({ sent }) => sent && components.includes(componentOf(sent) ?? partOf(sent) ?? ''));
}

/** After a failed wait, only a run that changes the part or that waits too can make it good. */
function wasMadeGood(image: string, attempts: readonly Run[]): boolean {
  return attempts.some((run, index) => {
    const { wait, deploy } = settingsOf(run.command);
    const waited = [wait?.enabled, deploy?.atomic, deploy?.canary].some(Boolean);
    const completes = attempts[index - 1]?.result.outcome === 'stopped';
    return run.result.outcome === 'done' && (waited || completes || changes(run, componentsOf(image)));
  });
}

/** The failing images that a rollback brought back, although no one named a revision that tried them. */
export function returnsToFailedParts(run: Run): string[] {
  if (run.command.verb !== 'rollback') return [];
  const named = [...run.past.runs, run].flatMap(({ command }) => command.revision ?? []);
  const recordedNamed = ({ before, after }: Run) =>
    named.some(
      (revision) => revisionsIn(after).includes(revision) && !revisionsIn(before).includes(revision),
    );
  const present = imagesOf(installed(run.before));
  return imagesOf(workloadsSentBy(run)).filter((image) => {
    const attempts = run.past.runs.filter((each) => tries(each, image));
    return !present.includes(image) && !wasMadeGood(image, attempts) && !attempts.some(recordedNamed);
  });
}
