import { applyPatch } from 'diff';
import { chmodSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { toYaml } from '../../../src/base/yaml.js';
import { printStatus } from '../../../src/cli/views/status.js';
import { Sink } from '../../../src/cli/views/terminal.js';
import { diffInTurn, diffObject } from '../../../src/engine/plan/diff.js';
import { readInventory } from '../../../src/engine/state/inventory.js';
import { ID_LABEL, setIdOf } from '../../../src/engine/state/ownership.js';
import { type KubeObject, render } from '../../../src/index.js';
import { writeKustomization } from '../../../src/install/render/kustomization.js';
import { loadTarget } from '../../../src/kube/auth/kubeconfig.js';
import type { Api } from '../../../src/kube/client/api.js';
import type { Workload } from '../../../src/kube/types.js';
import { ownImage } from '../../../src/stack/components/own-image.js';
import { Merger } from '../../../src/stack/customise/merge.js';
import { complaint, scratch } from '../files.js';

const { file, folder } = scratch();
const object = (kind: string, name: string, more: object = {}): KubeObject => ({
  apiVersion: 'v1',
  kind,
  metadata: { name },
  ...more,
});
const withExtra = (extra: unknown[]) => render({ components: ['api'], config: { extra } });

describe('errors quote no secret', () => {
  test.each([
    'key: *hunter2',
    'key: !hunter2',
    'key: !hunter2!x y',
    'key: !!hunter2',
    'key: !hunter2%',
    'PASSWORD=hunter2',
  ])('in %j', async (text) => {
    const path = file(text);
    for (const work of [() => withExtra([path]), () => loadTarget({ kubeconfig: path }, {})]) {
      const said = await complaint(work());
      expect(said).toContain(`${path}:1`);
      expect(said).not.toContain('hunter2');
    }
  });

  test('in a manifest that is given as text', async () => {
    expect(await complaint(withExtra(['kind: Secret\nstringData: {a: hunter2}\n']))).toMatch(
      /^Several lines(?!.*hunter2)/,
    );
  });
});

describe('foreign text', () => {
  function printed(print: (out: Sink) => void): string {
    let text = '';
    const stream = { isTTY: true, write: (more: string) => (text += more) };
    print(new Sink(stream as unknown as NodeJS.WriteStream, {}, true));
    return text;
  }
  const hostile = 'v1\u001b[31m\u001b]0;x\u0007\u009b\u202e\r';

  test("loses its control characters, and tasd's colours stay", () => {
    const components = [{ name: 'rte', version: hostile, ready: true, message: hostile }];
    const report = { ok: true, context: '', warnings: [], errors: [], components, findings: [] };
    const text = printed((out) => printStatus(out, report));
    expect(text.split('\n')[1]).toMatch(/^rte +v1\]0;x +v1\]0;x$/);
    expect(text).toContain('\u001b[32mThe stack is healthy.');
    expect(printed((out) => out.line(hostile))).toBe('v1]0;x\n');
  });

  test('is escaped in JSON', () => {
    expect(printed((out) => out.json('\u001b\u009b'))).toBe('"\\u001b\\u009b"\n');
  });

  test.each(['rte', 'nfd', 'scheduler'] as const)(
    "a sidecar's image is not that of %s",
    async (component) => {
      const workload = (await render({ components: [component] })).at(-1) as Workload;
      const { containers } = workload.spec.template.spec;
      const image = containers[0]?.image;
      containers.unshift({ name: 'proxy', image: 'proxy:1' });
      expect(ownImage(workload, component)).toBe(image);
    },
  );

  test.each([{ apiVersion: 'a b/%' }, { name: '' }, { name: '..' }, { namespace: '..' }])(
    '%j damages an inventory',
    async (change) => {
      const members = [{ apiVersion: 'v1', kind: 'Secret', name: 'a', ...change }];
      const metadata = {
        name: 'tasd-rte',
        labels: { [ID_LABEL]: setIdOf('rte') },
        annotations: { 'applyset.kubernetes.io/tooling': 'tasd/v1' },
      };
      const live = object('ConfigMap', '', {
        metadata,
        data: { format: '1', inventory: JSON.stringify({ members }) },
      });
      const api = { get: () => Promise.resolve(live) } as unknown as Api;
      await expect(readInventory(api, 'rte')).rejects.toThrow('is damaged');
    },
  );
});

describe('--output-dir', () => {
  test('keeps a Secret to its owner, also over an older file', async () => {
    const write = () => writeKustomization(join(folder, 'modes'), [object('Secret', 'a')]);
    const [path = ''] = await write();
    chmodSync(path, 0o644);
    await write();
    expect(statSync(path).mode & 0o777).toBe(0o600);
  });

  test('gives the longest names a file each', async () => {
    const objects = ['a', 'b'].map((last) => object('ConfigMap', 'n'.repeat(252) + last));
    await writeKustomization(join(folder, 'long'), objects);
    expect(readdirSync(join(folder, 'long'))).toHaveLength(3);
  });
});

describe('size', () => {
  const lines = (word: string, length = 40_000) =>
    object('ConfigMap', 'big', {
      data: { text: Array.from({ length }, (_, line) => `${word} ${line}\n`).join('') },
    });

  test.each([
    ['rewritten', lines('old'), lines('new')],
    ['shortened', lines('old'), lines('old', 10)],
    ['created', undefined, lines('new')],
    ['deleted', lines('old'), undefined],
  ])(
    'the diff of 40,000 %s lines is quick, and applies',
    (_what, before, after) => {
      const text = (state?: KubeObject) => (state ? toYaml(state, { sortKeys: true }) : '');
      const diff = diffObject(object('ConfigMap', 'big'), before, after);
      expect(applyPatch(text(before), diff) === text(after)).toBe(true);
    },
    15_000,
  );

  test('a run can end between two diffs', async () => {
    const run = new AbortController();
    const small = lines('old', 1);
    const diffs = [1, 2, 3].map(() => diffInTurn(run.signal, small, small, undefined));
    setImmediate(() => setImmediate(() => run.abort()));
    expect((await Promise.allSettled(diffs)).at(-1)?.status).toBe('rejected');
  });

  test('thousands of extras that refer to each other render in seconds', async () => {
    const rbac = { apiVersion: 'rbac.authorization.k8s.io/v1' };
    const extras = Array.from({ length: 2500 }, (_, index) => `n${index}`).flatMap((name) => [
      object('ConfigMap', name),
      object('Role', name, rbac),
      object('RoleBinding', name, { ...rbac, roleRef: { kind: 'Role', name } }),
      object('Deployment', name, {
        apiVersion: 'apps/v1',
        spec: { template: { spec: { volumes: [{ name }] } } },
      }),
    ]);
    expect(await withExtra(extras)).toHaveLength(10_001);
  }, 15_000);

  test.each([
    ['keys', `b: [${'{*a : 1},'.repeat(40)}]`],
    ['maps with a long key', `b: &b {*a : 1}\nc: [${'*b,'.repeat(40)}]`],
    ['lists as keys', `b: {? [${'*a,'.repeat(2000)}] : 1}`],
  ])('aliased %s count towards the limit', async (_what, text) => {
    expect(await complaint(withExtra([file(`a: &a ${'x'.repeat(2 ** 19)}\n${text}`)]))).toContain('16 MiB');
  });
});

describe('a merge patch', () => {
  const sys = { name: 'sys', mountPath: '/sys' };
  const again = { name: 'sys', mountPath: '/again' };
  const http = { name: 'http', containerPort: 80, protocol: 'TCP' };
  const udp = { containerPort: 80, protocol: 'UDP' };

  test.each([
    ['volumeMounts', [sys], [again], [sys, again]],
    ['volumeMounts', [sys, again], [{ mountPath: '/sys', $patch: 'delete' }], [again]],
    ['volumeMounts', [sys], [{ name: 'other', mountPath: '/sys' }], [{ ...sys, name: 'other' }]],
    ['volumeMounts', [sys], [{ name: 'sys', readOnly: true }], [{ ...sys, readOnly: true }]],
    ['ports', [http], [{ containerPort: 80, hostPort: 8 }], [{ ...http, hostPort: 8 }]],
    ['ports', [http], [{ name: 'web', containerPort: 80 }], [{ ...http, name: 'web' }]],
    ['ports', [http], [{ name: 'http', containerPort: 81 }], [{ ...http, containerPort: 81 }]],
    ['ports', [http], [udp], [http, udp]],
    ['ports', [{ port: 1 }, { port: 2 }], [{ port: 2, name: 'b' }], [{ port: 1 }, { port: 2, name: 'b' }]],
    ['ports', [http], [], []],
    ['env', undefined, [{ name: 'A', $patch: 'delete' }], []],
    ['args', ['a'], ['b'], ['b']],
  ])('of %s %j with %j', (field, base, patch, result) => {
    expect(new Merger().merge({ [field]: structuredClone(base) }, { [field]: patch })).toEqual({
      [field]: result,
    });
  });
});
