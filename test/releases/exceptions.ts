import { cloneDeep, omit } from 'es-toolkit';
import { get, unset } from 'es-toolkit/compat';
import type { Step } from './release.js';

/** A default that was changed on purpose. CHANGELOG.md tells users what to do about it. */
interface Exception {
  readonly name: string;
  /** The releases that had the old default. */
  readonly releases: readonly string[];
  /** Top-level settings that `config print` no longer gives as it did. */
  readonly settings?: readonly string[];
  /** Settings by their paths, each with the default that it had. */
  readonly defaults?: Readonly<Record<string, unknown>>;
  /** Keys that no report has any more. */
  readonly keys?: readonly string[];
  /** For a recorded command line, what today's build gives in place of the recording. */
  readonly steps?: Readonly<Record<string, Partial<Step>>>;
}

/** Recordings are never edited, so this is the only way in which today's build may differ from one. */
const EXCEPTIONS: readonly Exception[] = [
  { name: '"config print" leaves protect out', releases: ['70febc5'], settings: ['protect'] },
  { name: '"instructions" takes the place of "steps"', releases: ['5f49099', '70febc5'], keys: ['steps'] },
  {
    name: 'the sync period is shorter, and a large cluster must choose whether RTE watches every Node',
    releases: ['5f49099', '70febc5', '3de29aa'],
    defaults: { 'updater.syncPeriod': '10s', 'rte.refreshNodeResources': true },
  },
  {
    name: 'RTE asks its own kubelet, so its objects differ',
    releases: ['3de29aa'],
    steps: { 'diff rte -o json': { code: 3 } },
  },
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

const keysGoneSince = (commit: string) => exceptionsTo(commit).flatMap(({ keys = [] }) => keys);

export function expectedStep(commit: string, recorded: Step): Step {
  const isGone = (shape: string) =>
    keysGoneSince(commit).some((key) => new RegExp(`\\.${key}\\b`).test(shape));
  const kept: Step = { ...recorded, json: recorded.json?.filter((shape) => !isGone(shape)) };
  return exceptionsTo(commit).reduce((step, { steps }) => ({ ...step, ...steps?.[recorded.run] }), kept);
}

/** The recorded program lists the keys that it needs as quoted arguments. */
export function expectedProgram(commit: string, recorded: string): string {
  return keysGoneSince(commit).reduce((text, key) => text.replaceAll(`, '${key}'`, ''), recorded);
}

export function expectedConfig(commit: string, recorded: object): object {
  const changed = exceptionsTo(commit).flatMap(({ settings = [] }) => settings);
  const expected = cloneDeep(omit(recorded as Record<string, unknown>, changed));
  for (const [path, old] of exceptionsTo(commit).flatMap(({ defaults = {} }) => Object.entries(defaults)))
    if (get(expected, path) === old) unset(expected, path);
  return expected;
}
