// Reads the fields of a manifest that the server has not validated yet. A field of a wrong type counts as empty, so
// that the server's dry run can name the mistake.

import { type Fields, isFields, isList, valueAt } from '../../base/data.js';
import { matchesSelector } from '../../kube/placement.js';

/** Every text in a value, however deeply it is nested. */
export function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return isFields(value) || isList(value) ? Object.values(value).flatMap(textsIn) : [];
}

/** The items of a list of objects. */
export function itemsAt(value: unknown, ...path: string[]): Fields[] {
  const list = valueAt(value, path);
  return isList(list) ? list.filter(isFields) : [];
}

/** The rules of a role. Any other object has none. */
export function policyRulesOf(role: unknown) {
  return itemsAt(role, 'rules').map((rule) => ({
    apiGroups: textsIn(rule.apiGroups),
    resources: textsIn(rule.resources),
    resourceNames: textsIn(rule.resourceNames),
    verbs: textsIn(rule.verbs),
  }));
}

/** Whether a label selector matches. With `onlyKey`, its terms about other labels count as met. */
export function selectsLabels(
  selector: unknown,
  labels?: Readonly<Record<string, string>>,
  onlyKey?: string,
): boolean {
  const equalities = valueAt(selector, ['matchLabels']);
  const terms = [
    ...Object.entries(isFields(equalities) ? equalities : {}).map(([key, values]) => ({
      key,
      operator: 'In',
      values,
    })),
    ...itemsAt(selector, 'matchExpressions'),
  ];
  const matchExpressions = terms
    .filter(({ key }) => !onlyKey || key === onlyKey)
    .map(({ key, operator, values }) => ({
      key: String(key),
      operator: String(operator),
      values: textsIn(values),
    }));
  return matchesSelector({ matchExpressions }, labels ?? {});
}
