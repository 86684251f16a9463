import { AsyncLocalStorage } from 'node:async_hooks';
import { join } from 'shlex';

/** The settings with which a run chose its cluster and its user. */
export interface ClusterChoice {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly as?: string;
  readonly asGroups?: readonly string[];
}

/** A value in a `command` template. A list becomes several words of the command. */
type CommandArgument = string | number | readonly string[];

const PROGRAM = /^(tasd|kubectl) /;
const OFFLINE = /^tasd (render|images|rbac|config (print|schema)|completion|version)\b(?!.* --reuse-config)/;

const flagsOfRun = new AsyncLocalStorage<readonly string[] | undefined>();

/** Runs `body`. Every `command` that is built meanwhile gets the flags that select this cluster and this user. */
export function withCluster<T>({ kubeconfig, context, as, asGroups = [] }: ClusterChoice, body: () => T): T {
  const flags = [
    ...Object.entries({ kubeconfig, context, as }).flatMap(([name, value]) =>
      value ? [`--${name}`, value] : [],
    ),
    ...asGroups.flatMap((group) => ['--as-group', group]),
  ];
  // Node does not track promises while the store is undefined, so a run without cluster flags is not slowed down.
  return flagsOfRun.run(flags.length > 0 ? flags : undefined, body);
}

/**
 * A command, or some of its flags, for the user to paste. Each value is quoted for the shell.
 * A tasd or kubectl command that asks a cluster ends with the run's cluster flags, so build it during the run.
 */
export function command(parts: TemplateStringsArray, ...values: readonly CommandArgument[]): string {
  const quoted = values.map((value) => join([value].flat().map(String)));
  const text = String.raw({ raw: parts }, ...quoted).trimEnd();
  const flags = flagsOfRun.getStore();
  return flags && PROGRAM.test(text) && !OFFLINE.test(text) ? `${text} ${join([...flags])}` : text;
}
