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
  {
    name: 'a config from a file is protected',
    releases: ['70febc5'],
    steps: { 'deploy rte --dry-run -o json': { code: 1, json: [], data: undefined } },
  },
  {
    name: 'a second rollback changes nothing',
    releases: ['70febc5'],
    steps: { 'rollback --dry-run -o json': { data: [], json: ['$.objects[].action: string'] } },
  },
  {
    name: 'a volume is kept without --delete-data',
    releases: ['70febc5'],
    steps: {
      'rollback 1 --dry-run -o json': {
        data: ['configured Secret login', 'kept PersistentVolumeClaim data'],
      },
      'remove rte --dry-run -o json': { data: ['deleted Secret login', 'kept PersistentVolumeClaim data'] },
    },
  },
];

const exceptionsTo = (commit: string) => EXCEPTIONS.filter(({ releases }) => releases.includes(commit));

export function expectedStep(commit: string, recorded: Step): Step {
  return exceptionsTo(commit).reduce((step, { steps }) => ({ ...step, ...steps?.[recorded.run] }), recorded);
}

export function expectedConfig(commit: string, recorded: object): object {
  const changed = exceptionsTo(commit).flatMap(({ settings = [] }) => settings);
  return Object.fromEntries(Object.entries(recorded).filter(([key]) => !changed.includes(key)));
}
