import yaml from 'js-yaml';
import { afterEach, beforeAll, expect } from 'vitest';
import type { ChangeReport } from '../../src/install/pipeline/report.js';
import { CONFIG_MAP, DAEMON_SET, DEPLOYMENT, NODE, SERVICE_ACCOUNT, TOPOLOGY } from '../../src/kube/kinds.js';
import { type Kind, type KubeObject, type Ref, refOf } from '../../src/kube/objects.js';
import type { Pod } from '../../src/kube/types.js';
import { awaitRoles } from '../cluster/authorizer.js';
import { Cluster } from '../cluster/cluster.js';
import { eventually, freePort } from '../cluster/processes.js';
import { findHelm } from '../cluster/programs.js';
import { Relay } from '../cluster/relay.js';
import { type Baseline, flushNamespaces } from '../cluster/reset.js';
import { Loan } from '../cluster/reuse.js';
import { type Outcome, run, type RunOptions, words } from '../cluster/run.js';
import { object } from './objects.js';

export const RTE_NAMESPACE = 'tas-topology-updater';
export const RTE: Ref = refOf({
  ...DAEMON_SET,
  namespace: RTE_NAMESPACE,
  name: 'resource-topology-exporter',
});
export const NFD: Ref = refOf({ ...DAEMON_SET, namespace: 'tas-nfd', name: 'tas-nfd-topology-updater' });
export const SCHEDULER: Ref = refOf({
  ...DEPLOYMENT,
  namespace: 'tas-scheduler',
  name: 'topology-aware-scheduler',
});
export const POOL_RECORD: Ref = refOf({ ...CONFIG_MAP, namespace: 'kube-system', name: 'tasd-pools' });
export const CRD_NAME = 'noderesourcetopologies.topology.node.k8s.io';

export const API_OBJECTS = ['ConfigMap kube-system/tasd-api', `CustomResourceDefinition ${CRD_NAME}`];

/** A timeout that is meant to expire. It covers a whole run, which on shared cores takes seconds to reach its wait. */
export const EXPIRY = '10s';

type Args = string | readonly string[];

/** One control plane for a test file, put back as new after each test. */
export class Harness {
  cluster!: Cluster;
  baseline!: Baseline;
  private relays: Relay[] = [];
  private files = 0;

  /** `keepApi` leaves tasd's CRD between tests, which spares each the API server's 2 s hold on a new one. */
  constructor({ workers = 3, keepApi = true } = {}) {
    beforeAll(async () => {
      const loan = await Loan.take();
      this.cluster = new Cluster(loan.plane);
      this.baseline = loan.baseline;
      await this.cluster.addWorkers(workers);
      return () => {
        this.nodes.close();
        return loan.giveBack();
      };
    });
    afterEach(async () => {
      const { nodes } = this.cluster;
      for (const relay of this.relays.splice(0)) relay.close();
      [nodes.fate, nodes.lingers] = [() => undefined, () => false];
      // The record of the pools is one of the API's objects, and must not reach the next test.
      const hasPools = await this.has(POOL_RECORD);
      await this.baseline.restore(
        ({ metadata }) => keepApi && metadata.labels?.['app.kubernetes.io/component'] === 'api' && !hasPools,
      );
      await this.api.send({ method: 'DELETE', path: '/api/v1/nodes', action: 'reset' });
      await eventually(() => nodes.all.size + nodes.pods.size === 0);
      await this.api.etcd.expireEvents();
      await this.cluster.addWorkers(workers);
      nodes.doubled.clear();
    });
  }

  get api() {
    return this.cluster.api;
  }

  get nodes() {
    return this.cluster.nodes;
  }

  tasd(args: Args, options?: RunOptions) {
    return this.cluster.tasd(args, options);
  }

  kubectl(args: Args, input?: string | object) {
    return this.cluster.kubectl(args, input);
  }

  /** Runs Helm and expects it to succeed. */
  async helm(args: Args, major: 3 | 4): Promise<string> {
    const { kubeconfig, directory } = this.cluster.plane;
    const { code, stdout, stderr } = await run(findHelm(major), words(args), {
      env: { KUBECONFIG: kubeconfig, HOME: directory },
    });
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  }

  /** Runs tasd and expects this exit code. */
  async exits(code: number, args: Args, options?: RunOptions): Promise<Outcome> {
    const outcome = await this.tasd(args, options);
    expect(
      outcome.code ?? outcome.signal,
      `tasd ${words(args).join(' ')}\n${outcome.stderr}${outcome.stdout.slice(0, 3000)}`,
    ).toBe(code);
    return outcome;
  }

  ok(args: Args, options?: RunOptions): Promise<Outcome> {
    return this.exits(0, args, options);
  }

  async json<T = ChangeReport>(code: number, args: Args, options?: RunOptions): Promise<T> {
    return JSON.parse((await this.exits(code, [...words(args), '-o', 'json'], options)).stdout) as T;
  }

  /** Expects the cluster to hold only these additions, once the garbage collector has caught up. */
  async expectOnly(remaining: string[]): Promise<void> {
    await flushNamespaces(this.api);
    await expect.poll(() => this.baseline.added(), { timeout: 30_000 }).toEqual(remaining);
  }

  /** Makes objects as someone other than tasd. */
  async plant(...objects: object[]): Promise<void> {
    await this.plantAs('someone', ...objects);
  }

  async plantAs(fieldManager: string, ...objects: object[]): Promise<void> {
    for (const body of objects as KubeObject[]) {
      await this.api.send({
        method: 'POST',
        path: await this.api.pathOf(body, body.metadata.namespace),
        action: 'plant',
        query: { fieldManager },
        body,
      });
    }
  }

  async edit(ref: Ref, body: object, fieldManager = 'someone'): Promise<void> {
    const path = await this.api.pathOf(ref, ref.namespace, ref.name);
    await this.api.send({
      method: 'PATCH',
      path,
      action: 'edit',
      contentType: 'application/merge-patch+json',
      query: { fieldManager },
      body,
    });
  }

  async get<T extends KubeObject = KubeObject>(ref: Ref): Promise<T> {
    const object = await this.api.get<T>(ref);
    if (!object) throw new Error(`${ref.kind} ${ref.name} does not exist`);
    return object;
  }

  async has(ref: Ref): Promise<boolean> {
    return (await this.api.get(ref)) !== undefined;
  }

  async delete(ref: Ref): Promise<void> {
    await this.api.delete(await this.get(ref));
  }

  async names(kind: Kind, namespace?: string): Promise<string[]> {
    return (await this.api.list(kind, { namespace })).map(({ metadata }) => metadata.name).sort();
  }

  topologies(): Promise<string[]> {
    return this.names(TOPOLOGY);
  }

  /** The UID of each node's pod in a namespace. A pod that is not bound yet is on no node. */
  async podsByNode(namespace = RTE_NAMESPACE): Promise<Record<string, string | undefined>> {
    const pods = await this.api.list<Pod>({ apiVersion: 'v1', kind: 'Pod' }, { namespace });
    return Object.fromEntries(
      pods.flatMap(({ spec, metadata }) => (spec?.nodeName ? [[spec.nodeName, metadata.uid]] : [])),
    );
  }

  label(node: string, labels: Record<string, string>): Promise<void> {
    return this.edit({ ...NODE, name: node }, { metadata: { labels } });
  }

  /** A file with these documents. */
  file(...documents: unknown[]): string {
    return this.cluster.plane.file(
      `input-${this.files++}.yaml`,
      documents.map((each) => (typeof each === 'string' ? each : JSON.stringify(each))).join('\n---\n'),
    );
  }

  config(settings: object): string {
    return this.file({ apiVersion: 'tasd/v1', kind: 'Config', ...settings });
  }

  async relay(options?: Parameters<typeof Relay.start>[1]): Promise<Relay & { via: RunOptions }> {
    const relay = await Relay.start(this.cluster.plane, options);
    this.relays.push(relay);
    return Object.assign(relay, { via: { env: { KUBECONFIG: relay.kubeconfig } } });
  }

  /** Options to run as a user who has only these rules. */
  async asUserWith(...rules: object[]): Promise<RunOptions> {
    const { plane } = this.cluster;
    const [apiVersion, metadata] = ['rbac.authorization.k8s.io/v1', { name: `limited-${this.files++}` }];
    await this.plant(
      { apiVersion, kind: 'ClusterRole', metadata, rules },
      {
        apiVersion,
        kind: 'ClusterRoleBinding',
        metadata,
        roleRef: { kind: 'ClusterRole', ...metadata },
        subjects: [{ kind: 'User', name: 'limited' }],
      },
    );
    await awaitRoles(this.api, 'limited', [{ metadata, rules }]);
    return { env: { KUBECONFIG: plane.kubeconfigFor({ user: { token: plane.tokens.limited } }) } };
  }

  /** Options to run as a ServiceAccount, once the authorizer has seen these roles and bindings. */
  async asAccount(account: string, manifests: string): Promise<RunOptions> {
    const [namespace = '', name = ''] = account.split('/');
    await this.kubectl('apply -f -', manifests);
    if (!(await this.has({ ...SERVICE_ACCOUNT, namespace, name })))
      await this.plant(object('v1', 'ServiceAccount', account));
    await awaitRoles(this.api, `system:serviceaccount:${namespace}:${name}`, yaml.loadAll(manifests));
    const token = (await this.kubectl(`create token ${name} -n ${namespace}`)).trim();
    return { env: { KUBECONFIG: this.cluster.plane.kubeconfigFor({ user: { token } }) } };
  }

  /** Makes the real API server refuse these operations, through a webhook on loopback that nobody serves. */
  async forbid(
    operation: 'CREATE' | 'UPDATE' | 'DELETE',
    resources: string[],
    probe: () => Promise<unknown>,
  ): Promise<() => Promise<void>> {
    const ref = {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      name: `closed-${this.files++}`,
    };
    const webhook = {
      name: 'closed.tasd.test',
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
      clientConfig: { url: `https://127.0.0.1:${await freePort()}` },
      rules: [{ operations: [operation], apiGroups: ['*'], apiVersions: ['*'], resources }],
    };
    const refused = () => refuses(probe(), 'closed.tasd.test');
    await this.plant({ ...ref, name: undefined, metadata: { name: ref.name }, webhooks: [webhook] });
    await eventually(refused);
    return async () => {
      await this.delete(ref);
      await eventually(async () => !(await refused()));
    };
  }
}

/** Whether a request fails with these words. */
export function refuses(request: Promise<unknown>, words: string): Promise<boolean> {
  return request.then(
    () => false,
    (error: unknown) => String(error).includes(words),
  );
}

/** "created DaemonSet name" for each object. */
export function actions({ objects }: Pick<ChangeReport, 'objects'>): string[] {
  return objects.map(({ action, kind, name }) => `${action} ${kind} ${name}`);
}

/** The same, for all but the unchanged and the absent. */
export function changes(report: Pick<ChangeReport, 'objects'>): string[] {
  return actions(report)
    .filter((line) => !/^(unchanged|absent)/.test(line))
    .sort();
}
