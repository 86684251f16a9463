import { groupBy } from '../../base/data.js';
import { byName } from '../../base/text.js';
import type { Permission } from '../../engine/plan/permissions.js';
import { definedBy, knownResource } from '../../kube/kinds.js';
import type { Kind, KubeObject } from '../../kube/objects.js';
import type { PolicyRule } from '../../kube/types.js';

const VERBS = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete', 'escalate', 'bind'];

/** The plural resource name of a kind. There is no cluster to ask, so an unknown kind gets kubectl's guess. */
export function pluralOf(kind: Kind, objects: readonly KubeObject[]): string {
  const resource = knownResource(kind) ?? objects.map((object) => definedBy(object, kind)).find(Boolean);
  return (
    resource?.plural ??
    kind.kind
      .toLowerCase()
      .replace(/(?<=[^aeiou])y$/, 'ie')
      .replace(/(?<=ss|x|ch)$/, 'e')
      .replace(/(?<![*s])$/, 's')
  );
}

/** One rule for each resource and set of verbs, without what a broader permission covers. */
export function rulesOf(permissions: readonly Permission[]): PolicyRule[] {
  return [...groupBy(permissions, ({ group, resource }) => `${group}/${resource}`)]
    .sort(([a], [b]) => byName(a, b))
    .flatMap(([, own]) => {
      const [{ group, resource }] = own;
      const broad = new Set(own.filter(({ name }) => !name).map(({ verb }) => verb));
      const verbsOf = (among: readonly Permission[]) =>
        VERBS.filter((verb) => among.some((each) => each.verb === verb));
      const named = [
        ...groupBy(
          own.filter(({ name, verb }) => !name || !broad.has(verb)),
          ({ name = '' }) => name,
        ),
      ];
      return [...groupBy(named, ([name, each]) => `${name && 'named'} ${verbsOf(each).join()}`).values()].map(
        (alike) => {
          const [[first, each]] = alike;
          return {
            apiGroups: [group],
            resources: [resource],
            ...(first ? { resourceNames: alike.map(([name]) => name).sort() } : {}),
            verbs: verbsOf(each),
          };
        },
      );
    });
}
