import { omit, partition, pick } from 'es-toolkit';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { isFields, overlay, valueAt, type Fields } from '../base/data.js';
import { usageError } from '../base/errors.js';
import { warning, type Finding } from '../base/finding.js';
import { nearest } from '../base/text.js';
import { check } from '../input/check.js';
import { documentOf, parseFile, type Document } from '../input/documents.js';
import { ofKind, unwrapLists } from '../input/manifests.js';
import { readSource } from '../input/source.js';
import { formatQuantity, sum, type Quantity } from '../kube/quantity.js';
import { kubeletShape, readKubeletConfig, type KubeletConfig } from './config.js';
import { checkTypes, KUBELET_FIELDS } from './field-types.js';
import { amountOf, RESERVATIONS, stops } from './findings.js';
import { fieldsOfFlags } from './flags.js';
import { FORMATS, ofKubeadm, partsAt, type FileSettings, type Format } from './formats.js';

/** One kubelet's settings from files, and what reading them showed. */
export interface KubeletFile {
  /** Where they begin. */
  readonly place: string;
  readonly config: KubeletConfig;
  readonly findings: readonly Finding[];
  /** The fields that stand in for the platform's. A fix of reservedMemory holds only with them. */
  readonly assumed?: Fields;
  readonly format?: Format;
}

type RecognisedSettings = FileSettings & {
  readonly format?: Format;
  readonly inForce?: boolean;
  readonly dropIns?: readonly Document[];
};

const API_VERSION = 'kubelet.config.k8s.io/v1beta1';
const USUAL_SHARE = { cpu: '500m', memory: '1Gi' };
const EVICTION = 'memory.available';
const DEFAULT_EVICTION = {
  [EVICTION]: '100Mi',
  'nodefs.available': '10%',
  'nodefs.inodesFree': '5%',
  'imagefs.available': '15%',
};

/** A document with no `kind` counts only if it plainly is a kubelet's. */
function isFragment({ value }: Document): boolean {
  const keys = isFields(value) && !value.kind ? Object.keys(value) : [];
  const isOwn = (key: string) => (nearest(key, Object.keys(kubeletShape.shape))?.edits ?? Infinity) <= 2;
  return keys.some(isOwn) || keys.filter((key) => KUBELET_FIELDS.includes(key)).length >= 3;
}

function settingsIn(documents: readonly Document[]): RecognisedSettings[] {
  const { layers, flags = [] } = ofKubeadm(documents);
  // The first node and those that join each have flags of their own.
  const eachOf = (parts: readonly Document[]) => (parts.length > 0 ? parts.map((part) => [part]) : [[]]);
  const plain = eachOf(layers).flatMap((own) =>
    eachOf(flags).map((given) => ({ layers: own, flags: given })),
  );
  const others = documents.flatMap((document): RecognisedSettings[] => {
    const reply = partsAt(document, 'kubeletconfig');
    if (reply.length > 0) return [{ layers: reply, inForce: true }];
    const format = FORMATS.find(
      ({ kind, has = '' }) => (kind ? ofKind([document], kind) : partsAt(document, has)).length > 0,
    );
    if (format) return format.find(document).map((written) => ({ ...written, format }));
    return isFragment(document) ? [{ layers: [document] }] : [];
  });
  const [merging, apart] = partition(others, ({ format }) => format?.merges === true);
  const merged = {
    ...merging[0],
    layers: merging.flatMap((each) => each.layers),
    flags: merging.flatMap((each) => each.flags ?? []),
  };
  return [...plain, merged, ...apart].filter((found) => found.layers.length + (found.flags?.length ?? 0) > 0);
}

/** What the kubelet demands of a file as a whole. A fragment may leave its header out, but a drop-in may not. */
function checkHeader(document: Document, needed: boolean): Finding[] {
  const { value } = document;
  const [version, kind] = [valueAt(value, ['apiVersion']), valueAt(value, ['kind'])];
  const isRight =
    (version ?? (needed ? '' : API_VERSION)) === API_VERSION &&
    (kind ?? (needed ? '' : 'KubeletConfiguration')) === 'KubeletConfiguration';
  return isRight
    ? []
    : [
        stops(
          'configuration',
          `it does not know the apiVersion and kind at ${document.place([])}`,
          `Write "apiVersion: ${API_VERSION}" and "kind: KubeletConfiguration".`,
        ),
      ];
}

/** The fields that a document sets, as their proper types. */
function fieldsIn(document: Document): Fields {
  return pick(check(kubeletShape, document), Object.keys(document.value as Fields));
}

/**
 * Adds what a platform reserves by itself. How much that is, the file does not say, so it is taken to be whatever
 * makes reservedMemory add up, with a warning.
 */
function withPlatformShare(
  config: KubeletConfig,
  written: Fields,
  { title, fills = [] }: Format,
): Pick<KubeletFile, 'config' | 'findings' | 'assumed'> {
  const reserved = sum(RESERVATIONS.map((field) => amountOf(config[field]?.memory)));
  const wanted = reserved + amountOf(config.evictionHard?.[EVICTION]);
  const listed = sum(config.reservedMemory.map(({ limits }) => amountOf(limits.memory)));
  const bytes = (amount: Quantity) => formatQuantity('memory', amount);
  const own = RESERVATIONS.find((field) => fills.includes(field));
  const share = own && {
    [own]: {
      cpu: USUAL_SHARE.cpu,
      memory: listed >= wanted ? bytes(listed - wanted) : USUAL_SHARE.memory,
      ...config[own],
    },
  };
  if (fills.includes('reservedMemory') && listed === 0n) {
    const total = wanted + (own && !config[own]?.memory ? amountOf(USUAL_SHARE.memory) : 0n);
    return {
      config: { ...config, ...share, reservedMemory: [{ numaNode: 0, limits: { memory: bytes(total) } }] },
      findings: [],
    };
  }
  const noEviction = fills.includes('evictionHard') && written.evictionHard === undefined;
  // These platforms set thresholds for disks alone, which drops the one for memory.
  if (noEviction && listed === reserved && listed > 0n)
    return { config: { ...config, evictionHard: {} }, findings: [] };
  const open = noEviction ? 'evictionHard' : own && !config[own]?.memory ? own : undefined;
  const filled = { ...config, ...share };
  if (!open) return { config: filled, findings: [] };
  const message = `With ${title}, the platform sets ${open} itself, and the kubelet starts only if reservedMemory matches that too.`;
  const doubt = warning(
    'PlatformShare',
    message,
    `Set the memory of ${open} in the file, so that the sum can be checked.`,
    { subject: 'configuration' },
  );
  return { config: filled, findings: [doubt], assumed: pick(filled, [open]) };
}

function read({ layers, flags = [], dropIns = [], format, inForce }: RecognisedSettings): KubeletFile {
  const place = [...layers, ...dropIns, ...flags][0]?.place([]) ?? '';
  const [base = {}, more = {}] = [layers, dropIns].map((documents) =>
    documents.map(fieldsIn).reduce(overlay, {}),
  );
  const given = flags.map(fieldsOfFlags).map(fieldsIn).reduce(overlay, {});
  // A file that sets evictionHard at all loses its defaults, whereas a drop-in is merged into them.
  const keepsDefaults =
    !inForce && (base.evictionHard === undefined || base.mergeDefaultEvictionSettings === true);
  const files = overlay(overlay(keepsDefaults ? { evictionHard: DEFAULT_EVICTION } : {}, base), more);
  // A flag replaces a whole map, but for the feature gates.
  const merged = overlay({ ...files, ...omit(given, ['featureGates']) }, pick(given, ['featureGates']));
  const config = readKubeletConfig(documentOf(merged, () => place));
  const completed = format
    ? withPlatformShare(config, { ...base, ...given }, format)
    : { config, findings: [] };
  const malformed = inForce
    ? []
    : [
        ...layers.flatMap((layer) => checkHeader(layer, false)),
        ...dropIns.flatMap((dropIn) => checkHeader(dropIn, true)),
        ...[...layers, ...dropIns].flatMap(checkTypes),
      ];
  return { ...completed, place, findings: [...malformed, ...completed.findings], format };
}

/** The files of a path. In a folder, those are config.yaml and the drop-ins, in the kubelet's order. */
async function filesAt(path: string): Promise<string[]> {
  if (!(await stat(path).catch(() => undefined))?.isDirectory()) return [path];
  const names = (await readdir(path, { recursive: true })).sort();
  const own = [
    ...names.filter((name) => name === 'config.yaml'),
    ...names.filter((name) => name.endsWith('.conf')),
  ];
  if (own.length === 0)
    throw usageError(
      `${path} holds no drop-in that ends in .conf.`,
      'Rename them; the kubelet reads no others.',
    );
  return own.map((name) => join(path, name));
}

/** The settings of each kubelet in the first file. Files after it, and all that end in .conf, are drop-ins. */
export async function readKubeletFiles(paths: readonly string[]): Promise<KubeletFile[]> {
  const files = (await Promise.all(paths.map(filesAt))).flat();
  const repeated: Finding[] = [];
  const onRepeat = (message: string) =>
    repeated.push(
      warning(
        'DuplicateKey',
        `${message} The kubelet uses the last value, and so does this check.`,
        'Keep one.',
        { subject: 'configuration' },
      ),
    );
  const [first = [], ...rest] = await Promise.all(
    files.map(async (file) => unwrapLists(parseFile(await readSource(file), { onRepeat }))),
  );
  const onlyDropIns = paths[0] !== files[0] && files[0]?.endsWith('.conf');
  const found = onlyDropIns ? [{ layers: [] }] : settingsIn(first);
  if (found.length === 0)
    throw usageError(
      `${files[0] ?? ''} holds no KubeletConfiguration, and no kubelet settings where tasd knows to look.`,
      `It reads a KubeletConfiguration, a configz reply, a folder of drop-ins, ${FORMATS.map(({ title }) => title).join(', ')}.`,
    );
  // A kubelet's folder may hold its kubeconfig, as kubelet.conf.
  const dropIns = [...(onlyDropIns ? first : []), ...rest.flat()].filter(
    (each) => ofKind([each], 'Config').length === 0,
  );
  const stray = dropIns.find(
    (each) => ofKind([each], 'KubeletConfiguration').length === 0 && !isFragment(each),
  );
  if (stray)
    throw usageError(
      `${stray.place([])}: this is no drop-in for a KubeletConfiguration.`,
      'Check it in a run of its own.',
    );
  return found
    .map((each) => read({ ...each, dropIns }))
    .map((file) => ({ ...file, findings: [...repeated, ...file.findings] }));
}
