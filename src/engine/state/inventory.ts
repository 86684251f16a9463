import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod/mini';
import { uniqueBy } from '../../base/data.js';
import { Failure, failure } from '../../base/problem.js';
import { VERSION } from '../../base/version.js';
import type { Api } from '../../kube/client/api.js';
import { hasCode } from '../../kube/client/errors.js';
import { CONFIG_MAP } from '../../kube/kinds.js';
import { describe, groupKind, keyOf, type KubeObject, type Ref, refOf } from '../../kube/objects.js';
import type { ConfigMap } from '../../kube/types.js';
import { appliedPart } from './managed-fields.js';
import { describeOwner, HOME, ID_LABEL, inventoryName, recommendedLabels, setIdOf } from './ownership.js';

const FORMAT = 1;
const TOOLING = 'applyset.kubernetes.io/tooling';

const refSchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  namespace: z.optional(z.string()),
  name: z.string(),
});
const changeSchema = z.object({
  component: z.string(),
  ref: refSchema,
  before: z.optional(z.custom<KubeObject>()),
});
const contentSchema = z.object({
  members: z.array(refSchema),
  /** A removal began and has not ended. */
  removing: z.optional(z.boolean()),
  /** A canary began and was neither promoted nor undone. */
  canary: z.optional(z.object({ nodes: z.array(z.string()), changes: z.array(changeSchema) })),
});

export type Content = z.output<typeof contentSchema>;

/** One object that a run wrote or deleted, and what it was before. */
export type JournalEntry = z.output<typeof changeSchema>;

export class ForeignInventory extends Failure {}

function parseContent(text = ''): Content | undefined {
  try {
    return z.parse(contentSchema, JSON.parse(text));
  } catch {
    return undefined;
  }
}

function decode(component: string, live: ConfigMap): Content {
  const { labels, annotations } = live.metadata;
  if (labels?.[ID_LABEL] !== setIdOf(component) || !annotations?.[TOOLING]?.startsWith('tasd/')) {
    throw new ForeignInventory({
      reason: 'NotOwned',
      message: `${describe(live)}, where tasd keeps its inventory, belongs to ${describeOwner(live)}.`,
      hint: 'Have its owner rename or remove it.',
    });
  }
  if (Number(live.data?.format) > FORMAT) {
    throw failure(
      'NewerFormat',
      `${describe(live)} was written by ${annotations[TOOLING]} in format ${live.data?.format ?? ''}; this tasd (${VERSION}) reads format ${FORMAT}.`,
      'Upgrade tasd.',
    );
  }
  const content = Number(live.data?.format) === FORMAT && parseContent(live.data?.inventory);
  if (content) return content;
  throw failure(
    'DamagedInventory',
    `The inventory ${describe(live)} is damaged.`,
    'Delete it and deploy again with the same config; tasd recognises its objects by their marks.',
  );
}

function encode(component: string, content: Content): ConfigMap {
  const members = uniqueBy(content.members.map(refOf), keyOf).sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
  const joined = (values: string[]) => [...new Set(values)].sort().join(',');
  const namespaces = members.flatMap(({ namespace }) => (namespace && namespace !== HOME ? [namespace] : []));
  return {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: {
      name: inventoryName(component),
      namespace: HOME,
      labels: { ...recommendedLabels('tasd-inventory', component), [ID_LABEL]: setIdOf(component) },
      annotations: {
        [TOOLING]: `tasd/v${VERSION}`,
        'applyset.kubernetes.io/contains-group-kinds': joined(members.map(groupKind)),
        'applyset.kubernetes.io/additional-namespaces': joined(namespaces),
      },
    },
    data: {
      format: String(FORMAT),
      inventory: JSON.stringify({ members, removing: content.removing, canary: content.canary }),
    },
  };
}

/** The record of what tasd applied for one component: the parent of an ApplySet, which also lists its members. */
export class Inventory {
  content: Content = { members: [] };
  private live?: ConfigMap;

  constructor(readonly component: string) {}

  static async read(api: Api, component: string): Promise<Inventory> {
    return new Inventory(component).refresh(api);
  }

  get ref(): Ref {
    return refOf({ ...CONFIG_MAP, namespace: HOME, name: inventoryName(this.component) });
  }

  get exists(): boolean {
    return this.live !== undefined;
  }

  /** When the component was first deployed, by the server's clock. */
  get since(): string | undefined {
    return this.live?.metadata.creationTimestamp;
  }

  /** Stores `content` unless it is stored already. */
  async write(api: Api, content: Content): Promise<void> {
    const wanted = encode(this.component, content);
    await this.settle(api, async () => {
      if (this.live && isDeepStrictEqual(appliedPart(this.live), wanted)) return;
      this.live = await api.apply(wanted, { over: this.live ?? null, force: true });
    });
    this.content = content;
  }

  /** Stores `content`, or deletes the inventory if that lists nothing. */
  async narrow(api: Api, content: Content): Promise<void> {
    if (content.members.length > 0) return this.write(api, content);
    await this.settle(api, async () => {
      if (this.live) await api.delete(this.live);
    });
    [this.live, this.content] = [undefined, content];
  }

  async refresh(api: Api): Promise<this> {
    const live = await api.get<ConfigMap>(this.ref);
    this.content = live ? decode(this.component, live) : { members: [] };
    this.live = live;
    return this;
  }

  /** A 409 means a lost reply or another writer. Reading again tells which, and refuses a stranger's object. */
  private async settle(api: Api, write: () => Promise<void>): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      try {
        await write();
        return;
      } catch (error) {
        if (!hasCode(error, 409, 422) || attempt === 5) throw error;
        await this.refresh(api);
      }
    }
  }
}
