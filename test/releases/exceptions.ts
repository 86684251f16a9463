import type { Step } from './release.js';

/** A default that was changed on purpose. CHANGELOG.md tells users what to do about it. */
interface Exception {
  readonly name: string;
  /** The releases that had the old default. */
  readonly releases: readonly string[];
  /** Top-level settings that `config print` no longer gives as it did. */
  readonly settings?: readonly string[];
  /** For a recorded command line, what today's build gives in place of the recording. */
  readonly steps?: Readonly<Record<string, Partial<Step>>>;
}

/** Recordings are never edited, so this is the only way in which today's build may differ from one. */
const EXCEPTIONS: readonly Exception[] = [
  { name: '"config print" leaves protect out', releases: ['70febc5'], settings: ['protect'] },
];

const exceptionsTo = (commit: string) => EXCEPTIONS.filter(({ releases }) => releases.includes(commit));

export function expectedStep(commit: string, recorded: Step): Step {
  return exceptionsTo(commit).reduce((step, { steps }) => ({ ...step, ...steps?.[recorded.run] }), recorded);
}

export function expectedConfig(commit: string, recorded: object): object {
  const changed = exceptionsTo(commit).flatMap(({ settings = [] }) => settings);
  return Object.fromEntries(Object.entries(recorded).filter(([key]) => !changed.includes(key)));
}
