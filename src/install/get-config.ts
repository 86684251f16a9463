import { pickBy } from 'es-toolkit';
import * as z from 'zod/mini';
import { command } from '../base/command.js';
import { refuseIfAny } from '../base/errors.js';
import { fault } from '../base/finding.js';
import type { Api } from '../kube/client/api.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { atLeast, onOff, type Options, SHARED, word } from '../stack/command/options.js';
import { requestOf } from '../stack/command/request.js';
import { inCluster, type Report } from '../stack/command/session.js';
import { COMPONENTS, UPDATERS } from '../stack/components/registry.js';
import type { ConfigInput } from '../stack/config/config.js';
import { unflatten } from '../stack/config/merge.js';
import { poolOfSetting } from '../stack/config/pools.js';
import { selectComponents } from '../stack/selection.js';
import { warnOfUnrecorded } from './history.js';
import { noHistory, revisionNumbered } from './revisions/format.js';
import { type CurrentConfig, listingHistoryRights, readCurrent, readParts } from './revisions/installed.js';
import { maskedKeys } from './revisions/masking.js';
import { declaredBy } from './revisions/parts.js';
import { readHistory } from './revisions/store.js';

export interface GetConfigOptions extends Options {
  /** The component whose config is wanted. The default is every installed component. */
  readonly component?: string;
  /** The revision whose config is wanted. The default is the current revision. */
  readonly revision?: number;
  readonly showSecrets?: boolean;
}

export interface ConfigReport extends Report {
  /** The config in the form of tasd.yaml, without the defaults. It is absent if it could not be read. */
  readonly config?: ConfigInput;
}

export const GET_CONFIG_OPTIONS = optionsSchema<GetConfigOptions>('getConfig')({
  ...SHARED,
  component: word,
  revision: z.optional(atLeast(1)),
  showSecrets: onOff,
});

async function readRevision(
  api: Api,
  { revision, showSecrets = false }: GetConfigOptions,
): Promise<CurrentConfig> {
  if (revision === undefined) return readCurrent(api, showSecrets);
  const target = revisionNumbered((await readHistory(api)).revisions, revision);
  return {
    revision: target,
    parts: await readParts(api, target, showSecrets),
    unrecorded: target.unrecorded,
  };
}

/** Reads the installed config, or the config of a revision, in the form that `deploy` takes. */
export async function getConfig(options: GetConfigOptions = {}): Promise<ConfigReport> {
  options = checkOptions(GET_CONFIG_OPTIONS, options);
  const request = requestOf(options);
  const chosen: string[] = selectComponents([options.component ?? 'all'], {
    all: COMPONENTS,
    'topology-updater': UPDATERS,
  }).map(({ name }) => name);
  let config: ConfigInput | undefined;
  const report = await inCluster(request, async (session) => {
    const found = await readRevision(session.api, options).catch(
      listingHistoryRights(session.api, 'get list'),
    );
    const own = [...found.parts].filter(([name]) => chosen.includes(name));
    if (own.length === 0) throw noHistory(options.component);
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
      options.showSecrets &&
      [...parts.values()].some(({ extras }) => extras.some((each) => maskedKeys(each).length > 0))
    )
      session.recorder.warn('The values of the Secrets were not stored, so they stay masked.');
    // The pool without a selector gets the nodes that no other pool selects. So the config needs every updater's pools.
    const pools = Object.keys(settings).some(poolOfSetting)
      ? pickBy(declaredBy(found.parts).settings, (_value, path) => !!poolOfSetting(path))
      : {};
    config = unflatten({ ...pools, ...settings });
  });
  return { ...report, config };
}
