// Says, by the manual, what a command may touch.
import { type Run, workloadsSentBy, type Write } from './run.js';
import {
  backupOf,
  componentOf,
  installed,
  inventoryOf,
  isClaimed,
  isHistory,
  type Item,
  madeFor,
  nameOf,
  poolOf,
  UPDATERS,
  updatersOn,
} from './state.js';
import { type Command, settingsOf } from './steps.js';

const LOCK = 'Lease kube-system/tasd-lock';

export function componentsIn({ command, before }: Run): string[] {
  const { verb, components, pools, reuseConfig } = command;
  const { updater, deploy, scheduler } = settingsOf(command);
  const updaters = verb === 'remove' && updater?.type ? [updater.type.toLowerCase()] : UPDATERS;
  const meanings: Record<string, string[]> = {
    'topology-updater': updaters,
    scheduler: ['scheduler', 'routing'],
    routing: verb === 'remove' ? ['routing'] : ['scheduler', 'routing'],
  };
  const all = pools ? updaters : ['api', ...updaters, 'scheduler', 'routing'];
  const named = components?.flatMap((word) => meanings[word] ?? word) ?? all;
  if (verb === 'remove') return named;
  const replaces = !!deploy?.replaceUpdater && named.some((name) => UPDATERS.includes(name));
  // A scheduler that caches brings an updater along, if the cluster has none.
  const mayCache = named.includes('scheduler') && (reuseConfig === true || !!scheduler?.cache);
  const bringsOne = mayCache && !before.objects.some(({ kind }) => kind === 'DaemonSet');
  return ['api', ...named, ...(replaces || bringsOne ? UPDATERS : [])];
}

/** The component that owns an object, or for which the command may take it. */
function ownerFor(command: Command, item: Item): string | undefined {
  const mayTake = !!settingsOf(command).deploy?.adopt && (command.takeOwnership === true || !isClaimed(item));
  return componentOf(item) ?? (mayTake ? madeFor(item) : undefined);
}

function isInNamedPool({ pools }: Command, item: Item): boolean {
  return pools?.includes(poolOf(item) ?? '') ?? true;
}

/** Whether the run may write or delete an object of the stack, or a record. */
export function mayTouch(run: Run, item: Item, deletes = false): boolean {
  if (isHistory(item)) return true;
  const { command, before } = run;
  const component = ownerFor(command, item);
  if (!component || !componentsIn(run).includes(component)) return false;
  if (!command.pools || !UPDATERS.includes(component)) return true;
  if (poolOf(item) || item.kind === 'DaemonSet') return isInNamedPool(command, item);
  // What the pools share may change. Only a deploy may prune it while another pool still needs it.
  const needed = installed(before).some(
    (each) => each.kind === 'DaemonSet' && componentOf(each) === component && !isInNamedPool(command, each),
  );
  return (
    !needed || !deletes || backupOf(item) !== undefined || (command.verb === 'deploy' && !inventoryOf(item))
  );
}

/** Judges by labels alone, which is all that is left once a DaemonSet is gone. */
function wasMadeForScope(run: Run, item: Item): boolean {
  const component = madeFor(item) ?? '';
  return (
    UPDATERS.includes(component) && componentsIn(run).includes(component) && isInNamedPool(run.command, item)
  );
}

/** A pod or a ControllerRevision goes by its DaemonSet. */
function mayDeleteDependent(run: Run, item: Item): boolean {
  const uid = item.metadata.ownerReferences?.[0]?.uid;
  const owner = run.before.objects.find(({ metadata }) => uid && metadata.uid === uid);
  return owner ? mayTouch(run, owner) : wasMadeForScope(run, item);
}

/** An NRT goes by the updaters that cover or covered its node. */
function mayTouchTopology(run: Run, { metadata: { name } }: Item): boolean {
  const on = (nodes: readonly Item[], objects: readonly Item[]) =>
    nodes.filter(({ metadata }) => metadata.name === name).flatMap((node) => updatersOn(node, objects));
  const now = on(run.before.nodes, run.before.objects);
  if (now.length > 0 && now.every((each) => !ownerFor(run.command, each)))
    return on(run.before.nodes, workloadsSentBy(run)).length > 0;
  const ever = [
    ...[...run.past.runs, run].flatMap((each) =>
      on(each.before.nodes, [...installed(each.before), ...workloadsSentBy(each)]),
    ),
    ...run.past.states.flatMap((state) => on(state.nodes, installed(state))),
  ];
  // A node that no updater covers is in no pool, so a run on any pool of its former updater may clean up after it.
  const scope = now.length > 0 ? run : { ...run, command: { ...run.command, pools: undefined } };
  return ever.some((each) => wasMadeForScope(scope, each));
}

function isWarranted(run: Run, { method }: Write, item: Item): boolean {
  if (nameOf(item) === LOCK) return true;
  if (run.command.dryRun) return false;
  if (item.kind === 'NodeResourceTopology') return mayTouchTopology(run, item);
  if (/^(Pod|ControllerRevision)$/.test(item.kind))
    return method === 'DELETE' && mayDeleteDependent(run, item);
  return mayTouch(run, item, method === 'DELETE');
}

/** The writes that went to no object of tasd's within the scope. A write that found nothing to change is harmless. */
export function unwarrantedWrites(run: Run): string[] {
  return run.writes.flatMap((write) => {
    const item = write.live ?? write.sent;
    return item && !isWarranted(run, write, item) ? `${write.method} ${nameOf(item)}` : [];
  });
}
