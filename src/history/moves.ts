import { groupBy } from '../base/data.js';
import { all } from '../base/errors.js';
import type { Change } from '../engine/plan/change.js';
import { ownerOf } from '../engine/state/ownership.js';
import type { Api } from '../kube/client/api.js';
import { keyOf, type KubeObject } from '../kube/objects.js';
import { readPart } from './chunks.js';
import type { Draft } from './draft.js';
import type { Part } from './format.js';
import { gave } from './parts.js';

function without(part: Part, gone: readonly KubeObject[]): Part {
  const isGone = (object: KubeObject) => gone.some((each) => keyOf(each) === keyOf(object));
  const objects = part.objects.filter(({ object }) => !isGone(object));
  return {
    ...part,
    objects,
    extras: part.extras.filter((extra) => objects.some(({ object }) => gave(extra, object))),
  };
}

/** An extra that the run takes over from another component leaves that one's part, also if the run is not about it. */
export async function withMoves(api: Api, draft: Draft, changes: readonly Change[]): Promise<Draft> {
  const moves = changes.flatMap(({ waitable: { component, shared, object }, live }) => {
    const from = live && ownerOf(live);
    return from && from !== component && !shared ? [{ from, object }] : [];
  });
  const fresh = new Map(draft.fresh);
  await all(
    [...groupBy(moves, ({ from }) => from)].map(async ([name, own]) => {
      const [stored, ref] = [fresh.get(name), draft.parts[name]];
      const before = stored ?? (ref && { part: await readPart(api, name, ref), fromFile: ref.fromFile });
      const gone = own.map(({ object }) => object);
      if (before) fresh.set(name, { ...before, part: without(before.part, gone) });
    }),
  );
  return { ...draft, fresh };
}
