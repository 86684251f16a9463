import { existsSync, readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import * as z from 'zod/mini';
import { command } from '../../base/command.js';
import { failure, usageError } from '../../base/errors.js';
import { check } from '../../base/input/check.js';
import { type Document, readDocuments } from '../../base/input/documents.js';
import { suggest } from '../../base/text.js';

const text = z.optional(z.string());
const flag = z.optional(z.boolean());
const texts = z.optional(z.array(z.string()));

const clusterSchema = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': flag,
  'tls-server-name': text,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: z.optional(z.array(z.object({ name: text, extension: z.optional(z.unknown()) }))),
});
const execSchema = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: texts,
  env: z.optional(z.array(z.object({ name: z.string(), value: z._default(z.string(), '') }))),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: z.optional(z.enum(['Never', 'IfAvailable', 'Always'])),
});
const userSchema = z.object({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  as: text,
  'as-uid': text,
  'as-groups': texts,
  'as-user-extra': z.optional(z.record(z.string(), z.array(z.string()))),
  exec: z.optional(execSchema),
  'auth-provider': z.optional(
    z.object({ name: z.string(), config: z.optional(z.record(z.string(), z.string())) }),
  ),
});
const contextSchema = z.object({ cluster: text, user: text, namespace: text });
const fileSchema = z.object({
  'current-context': text,
  clusters: z._default(z.array(z.object({ name: z.string(), cluster: z.prefault(clusterSchema, {}) })), []),
  users: z._default(z.array(z.object({ name: z.string(), user: z.prefault(userSchema, {}) })), []),
  contexts: z._default(z.array(z.object({ name: z.string(), context: z.prefault(contextSchema, {}) })), []),
});

export type Environment = Readonly<Record<string, string | undefined>>;
export type ClusterEntry = z.output<typeof clusterSchema>;
export type UserEntry = z.output<typeof userSchema>;
type File = z.output<typeof fileSchema> & { readonly path: string };

/** The cluster to act on and whom to act as. Paths in it are absolute. */
export interface KubeContext {
  readonly context: string;
  readonly server: URL;
  readonly namespace: string;
  readonly cluster: ClusterEntry;
  readonly user: UserEntry;
  /** The kubeconfig file that holds the user's entry, and the entry's name. */
  readonly userSource?: { readonly path: string; readonly name: string };
}

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** A KubeConfig of @kubernetes/client-node. */
export interface KubeConfigSource {
  exportConfig(): string;
}

export interface TargetChoice {
  readonly kubeconfig?: string;
  readonly context?: string;
  /** The user to impersonate. It overrides the kubeconfig's `as`. */
  readonly as?: string;
  readonly asGroups?: readonly string[];
}

export async function readKubeconfig(path: string): Promise<File | undefined> {
  return parseKubeconfig((await readDocuments(path))[0], path);
}

export function parseKubeconfig(document: Document | undefined, path: string): File | undefined {
  const file = document && check(fileSchema, document, { secret: true });
  const absolute = (relative?: string) => relative && resolve(dirname(path), relative);
  for (const { cluster } of file?.clusters ?? []) {
    cluster['certificate-authority'] = absolute(cluster['certificate-authority']);
  }
  for (const { user } of file?.users ?? []) {
    for (const field of ['client-certificate', 'client-key', 'tokenFile'] as const)
      user[field] = absolute(user[field]);
    if (user.exec && /[/\\]/.test(user.exec.command))
      user.exec.command = resolve(dirname(path), user.exec.command);
  }
  return file && { ...file, path };
}

/** Reads the user's entry from its kubeconfig again. A pipe cannot be read twice, so then the old entry is returned. */
export async function rereadUser({ user, userSource }: KubeContext): Promise<UserEntry> {
  if (!userSource || !statSync(userSource.path, { throwIfNoEntry: false })?.isFile()) return user;
  const file = await readKubeconfig(userSource.path).catch(() => undefined);
  return file?.users.find(({ name }) => name === userSource.name)?.user ?? user;
}

function inCluster(env: Environment, directory: string): KubeContext | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const [tokenFile, namespaceFile] = [join(directory, 'token'), join(directory, 'namespace')];
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  return {
    context: 'in-cluster',
    server: new URL(`https://${host.includes(':') ? `[${host}]` : host}:${port}`),
    namespace: existsSync(namespaceFile) ? readFileSync(namespaceFile, 'utf8').trim() : 'default',
    cluster: { 'certificate-authority': join(directory, 'ca.crt') },
    user: { tokenFile },
  };
}

function serverOf(cluster: ClusterEntry, context: string): URL {
  const server = cluster.server ?? '';
  const url = server.includes('://') ? server : `https://${server}`;
  if (!URL.canParse(url) || !/^https?:/i.test(url)) {
    throw usageError(
      `The cluster of context "${context}" has no valid server address.`,
      'Correct it in the kubeconfig.',
    );
  }
  return new URL(url);
}

/** Looks up a context with its cluster and user. The first file to define a name supplies the whole entry. */
export function selectContext(files: readonly File[], name: string): KubeContext {
  const find = <What extends 'context' | 'cluster' | 'user'>(what: What, wanted = '') => {
    const entries = files.flatMap((file): File[`${What}s`][number][] => file[`${what}s`]);
    const entry = entries.find((candidate) => candidate.name === wanted);
    if (entry) return entry;
    const names = entries.map((candidate) => candidate.name);
    throw usageError(
      `The kubeconfig has no ${what} "${wanted}".`,
      names.length > 0 ? suggest(wanted, names) : 'Add it.',
    );
  };
  const { context } = find('context', name);
  const { cluster } = find('cluster', context.cluster);
  const user = context.user ? find('user', context.user).user : {};
  const namespace = context.namespace || 'default';
  const path = files.find(({ users }) => users.some((entry) => entry.name === context.user))?.path;
  const userSource = path && context.user ? { path, name: context.user } : undefined;
  return { context: name, server: serverOf(cluster, name), namespace, cluster, user, userSource };
}

/** Picks the cluster by kubectl's rules, except that it never falls back to localhost:8080. */
export async function loadTarget(
  choice: TargetChoice,
  env: Environment,
  serviceAccount = SERVICE_ACCOUNT,
  open = readKubeconfig,
): Promise<KubeContext> {
  const candidates = env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  if (!env.KUBECONFIG) candidates.push(join(env.HOME ?? homedir(), '.kube', 'config'));
  const paths = choice.kubeconfig
    ? [choice.kubeconfig]
    : [...new Set(candidates)].filter((path) => existsSync(path));
  const files = (await Promise.all(paths.map((path) => open(path)))).filter((file) => file !== undefined);
  const name = choice.context ?? files.find((file) => file['current-context'])?.['current-context'];
  if (name && files.length > 0) return selectContext(files, name);

  const fallback = name || choice.kubeconfig ? undefined : inCluster(env, serviceAccount);
  if (fallback) return fallback;
  if (paths.length > 0) {
    throw usageError(
      `The kubeconfig (${paths.join(', ')}) has no current context.`,
      `Pass --context, or choose one with "${command`kubectl config use-context`}".`,
    );
  }
  throw usageError(
    `No kubeconfig was found (looked for ${candidates.join(', ')}).`,
    'Pass --kubeconfig FILE or set KUBECONFIG.',
  );
}

/** A credential that the kubeconfig gives inline, in base64, or as a file. */
export function inlineOrFile(data: string | undefined, path: string | undefined): Buffer | undefined {
  if (data) return Buffer.from(data, 'base64');
  try {
    return path ? readFileSync(path) : undefined;
  } catch {
    throw failure(
      'BadCredentials',
      `Cannot read ${path ?? ''}, which the kubeconfig names.`,
      'Check the path and its permissions.',
    );
  }
}

export function authorityOf(cluster: ClusterEntry): Buffer | undefined {
  return inlineOrFile(cluster['certificate-authority-data'], cluster['certificate-authority']);
}
