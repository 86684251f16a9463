import { pick, pickBy } from 'es-toolkit';
import { command } from '../base/command.js';
import { all, refuseIfAny } from '../base/errors.js';
import { fault } from '../base/finding.js';
import type { Api } from '../kube/client/api.js';
import type { Run } from '../kube/recorder.js';
import type { Request } from '../stack/command/request.js';
import { inCluster, type Report } from '../stack/command/session.js';
import { COMPONENTS, UPDATERS } from '../stack/components/registry.js';
import type { ConfigInput } from '../stack/config/config.js';
import { unflatten } from '../stack/config/merge.js';
import { poolOfSetting } from '../stack/config/pools.js';
import { listInstalled } from '../stack/installed.js';
import { selectComponents } from '../stack/selection.js';
import { currentOf, noHistory, revisionNumbered } from './revisions/format.js';
import { type Current, listingHistoryRights, readCurrent, readParts } from './revisions/installed.js';
import { maskedKeys } from './revisions/masking.js';
import { declaredBy } from './revisions/parts.js';
import { readHistory, readIndex } from './revisions/store.js';

export interface RevisionSummary {
  readonly revision: number;
  readonly time: string;
  readonly user: string;
  readonly tasdVersion: string;
  readonly outcome: 'deployed' | 'failed' | 'rolled back' | 'pending';
  readonly changes: readonly string[];
  /** The run on a fleet that made it. A rollback has the ID of the run that it undid. */
  readonly fleetRun?: string;
}

export interface HistoryReport extends Report {
  /** Oldest first. */
  readonly revisions: readonly RevisionSummary[];
}

export interface ConfigChoice {
  /** The default is all that are installed. */
  readonly component?: string;
  /** The default is the current one. */
  readonly revision?: number;
  readonly showSecrets?: boolean;
}

export interface ConfigReport extends Report {
  /** As in tasd.yaml, without the defaults. Absent if it could not be read. */
  readonly config?: ConfigInput;
}

function warnOfUnrecorded({ recorder }: Run, names: readonly string[]): void {
  for (const { message, hint } of names.length > 0 ? noHistory(names.join(', ')).problems : [])
    recorder.warn(`${message} ${hint}`);
}

/** Lists the revisions. */
export async function runHistory(request: Request): Promise<HistoryReport> {
  let revisions: RevisionSummary[] = [];
  const report = await inCluster(request, async (session) => {
    const [history, installed] = await all([readIndex(session.api), listInstalled(session.api)]);
    revisions = history.revisions.map((each) => ({
      ...pick(each, ['revision', 'time', 'user', 'tasdVersion', 'outcome', 'changes']),
      ...(each.fleetRun && { fleetRun: each.fleetRun.id }),
    }));
    warnOfUnrecorded(
      session,
      installed.filter((name) => !currentOf(history.revisions)?.parts[name]),
    );
  });
  return { ...report, revisions };
}

async function readRevision(api: Api, { revision, showSecrets = false }: ConfigChoice): Promise<Current> {
  if (revision === undefined) return readCurrent(api, showSecrets);
  const target = revisionNumbered((await readHistory(api)).revisions, revision);
  return {
    revision: target,
    parts: await readParts(api, target, showSecrets),
    unrecorded: target.unrecorded,
  };
}

/** The config that gives what is installed, or what a revision had. */
export async function runConfigGet(request: Request, choice: ConfigChoice): Promise<ConfigReport> {
  const chosen: string[] = selectComponents([choice.component ?? 'all'], {
    all: COMPONENTS,
    'topology-updater': UPDATERS,
  }).map(({ name }) => name);
  let config: ConfigInput | undefined;
  const report = await inCluster(request, async (session) => {
    const found = await readRevision(session.api, choice).catch(
      listingHistoryRights(session.api, 'get list'),
    );
    const own = [...found.parts].filter(([name]) => chosen.includes(name));
    if (own.length === 0) throw noHistory(choice.component);
    // Every deploy applies the CRD too, so its settings belong to each component's config.
    const parts = new Map([...found.parts].filter(([name]) => name === 'api' || chosen.includes(name)));
    const { settings, disagreements } = declaredBy(parts, chosen);
    warnOfUnrecorded(
      session,
      found.unrecorded.filter((name) => chosen.includes(name)),
    );
    const hint = `No single config gives both. Name one component, as in "${command`tasd config get scheduler`}".`;
    refuseIfAny([...disagreements.values()].map((message) => fault('ConfigsDisagree', message, hint)));
    if (
      choice.showSecrets &&
      [...parts.values()].some(({ extras }) => extras.some((each) => maskedKeys(each).length > 0))
    )
      session.recorder.warn('The values of the Secrets were not stored, so they stay masked.');
    // The pool that takes all other nodes is defined by those of every updater.
    const pools = Object.keys(settings).some(poolOfSetting)
      ? pickBy(declaredBy(found.parts).settings, (_value, path) => !!poolOfSetting(path))
      : {};
    config = unflatten({ ...pools, ...settings });
  });
  return { ...report, config };
}
