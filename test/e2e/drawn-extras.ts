import type { KubeObject } from '../../src/kube/objects.js';
import { Dice } from '../histories/dice.js';
import { configMap, namespace, object, podSpec, rbac, workload } from './objects.js';
import { ISSUER_GROUP, kindOf, server, serviceAt, webhook } from './operators.js';

/** How the API server reaches the program behind a Service. */
export interface Reach {
  readonly caBundle: string;
  readonly urlOf: (namespace: string, name: string) => string;
}

interface Version {
  readonly image: string;
  /** A value in every object that an upgrade changes. */
  readonly level: string;
}

/** Draws one operator. The first issues certificates, and the others may need one. */
function drawOperator(dice: Dice, home: string, index: number, reach: Reach) {
  const name = `operator-${index}`;
  const path = `${home}/${name}`;
  const [group, kind] = index === 0 ? [ISSUER_GROUP, 'Certificate'] : [`${name}.${home}.tasd.test`, 'Thing'];
  const client = {
    ...(dice.percent(20) ? { url: reach.urlOf(home, name) } : serviceAt(path)),
    caBundle: reach.caBundle,
  };
  const converts = index > 0 && dice.percent(35);
  const [mountsConfig, needsCertificate] = [dice.percent(50), index > 0 && dice.percent(50)];
  const own = `${group}/${kind.toLowerCase()}s`;
  const guarded = dice.pick(
    [own],
    [own],
    [own, '/configmaps'],
    ['/pods'],
    ['apps/deployments', own],
    ['*/*'],
  );
  const hook = {
    type: dice.pick('Validating', 'Mutating'),
    operations: dice.pick(['CREATE'], ['UPDATE'], ['CREATE', 'UPDATE'], ['*']),
    failurePolicy: dice.pick('Fail', 'Fail', 'Fail', 'Ignore'),
    namespaceSelector: { matchLabels: { drawn: home } },
    objectSelector: dice.percent(25) ? { matchLabels: { checked: 'yes' } } : undefined,
  };
  const strategy = { type: dice.pick('RollingUpdate', 'RollingUpdate', 'Recreate') };
  const volumes = [
    ...(mountsConfig ? [{ name: 'config', configMap: { name } }] : []),
    ...(needsCertificate ? [{ name: 'tls', secret: { secretName: `${name}-tls` } }] : []),
  ];
  const labels = { checked: 'yes' };
  const subjects = [{ kind: 'ServiceAccount', name: 'default' }];
  const rules = [{ apiGroups: [group], resources: ['*'], verbs: ['get', 'update'] }];
  return ({ image, level }: Version): KubeObject[] => [
    ...server(path, image, volumes, { strategy }),
    rbac('Role', path, { rules }),
    rbac('RoleBinding', path, { roleRef: { kind: 'Role', name }, subjects }),
    configMap(path, { level }, { labels }),
    kindOf(group, kind, converts ? client : undefined),
    webhook(`${name}-${home}`, client, guarded, hook),
    object(
      `${group}/${converts ? 'v2' : 'v1'}`,
      kind,
      path,
      { spec: { level, secretName: 'spare' } },
      { labels },
    ),
    ...(needsCertificate
      ? [object(`${ISSUER_GROUP}/v1`, 'Certificate', `${path}-tls`, { spec: { secretName: `${name}-tls` } })]
      : []),
  ];
}

/**
 * Draws a set of extras that refer to each other, in any order, and the set that follows it. The second upgrades all
 * operators, and may drop a webhook. `breaks` names a Deployment whose pods are to crash between the two.
 */
export function drawExtras(
  seed: number,
  reach: Reach,
): { home: string; sets: KubeObject[][]; breaks?: string } {
  const dice = new Dice(seed);
  const home = `drawn-${seed}`;
  const operators = Array.from({ length: 1 + dice.below(3) }, (_item, index) =>
    drawOperator(dice, home, index, reach),
  );
  const setOf = (version: Version) => {
    const extras = [
      namespace(home, { drawn: home }),
      workload('Deployment', `${home}/user`, podSpec({ image: version.image })),
      ...operators.flatMap((operator) => operator(version)),
    ];
    return extras
      .map((extra) => ({ extra, place: dice.below(1000) }))
      .sort((a, b) => a.place - b.place)
      .map(({ extra }) => extra);
  };
  const dropped = dice.percent(25) ? `operator-${dice.below(operators.length)}-${home}` : undefined;
  const sets = [
    setOf({ image: 'one', level: '1' }),
    setOf({ image: 'two', level: '2' }).filter(({ metadata }) => metadata.name !== dropped),
  ];
  return { home, sets, breaks: dice.percent(50) ? `operator-${dice.below(operators.length)}` : undefined };
}
