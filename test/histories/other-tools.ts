// The objects that other people install beside the stack.
import { POLICY_SWITCH, REQUIRED_LABEL, THEIR_UPDATER } from './state.js';

export const HELM_MARKS = {
  labels: { 'app.kubernetes.io/managed-by': 'Helm' },
  annotations: { 'meta.helm.sh/release-name': 'numa', 'meta.helm.sh/release-namespace': 'default' },
};

const RBAC = 'rbac.authorization.k8s.io';
const name = THEIR_UPDATER;
const [shared, namespaced] = [
  { name, ...HELM_MARKS },
  { name, namespace: name, ...HELM_MARKS },
];

/** The taint keeps the stack's own pods off these nodes. */
export const THEIR_NODES = {
  labels: { [THEIR_UPDATER]: 'true' },
  taints: [{ key: THEIR_UPDATER, effect: 'NoSchedule' }],
};

/** A render of tasd's has this annotation in its pod template. */
export const TEMPLATE_HASH = 'tasd/revision';

export const THEIR_DAEMON_SET = {
  apiVersion: 'apps/v1',
  kind: 'DaemonSet',
  metadata: namespaced,
  spec: {
    selector: { matchLabels: { app: name } },
    template: {
      metadata: {
        labels: { app: name, [REQUIRED_LABEL]: 'theirs' },
        annotations: { [TEMPLATE_HASH]: 'old' },
      },
      spec: {
        serviceAccountName: name,
        nodeSelector: THEIR_NODES.labels,
        tolerations: THEIR_NODES.taints,
        containers: [{ name: 'rte', image: 'rte', command: ['/bin/resource-topology-exporter'] }],
      },
    },
  },
};

/** An RTE that Helm installed, as from a render. */
export const THEIR_RELEASE = [
  { apiVersion: 'v1', kind: 'Namespace', metadata: shared },
  { apiVersion: 'v1', kind: 'ServiceAccount', metadata: namespaced },
  {
    apiVersion: `${RBAC}/v1`,
    kind: 'ClusterRole',
    metadata: shared,
    rules: [
      {
        apiGroups: ['topology.node.k8s.io'],
        resources: ['noderesourcetopologies'],
        verbs: ['get', 'create', 'update'],
      },
      { apiGroups: [''], resources: ['nodes'], verbs: ['list'] },
    ],
  },
  {
    apiVersion: `${RBAC}/v1`,
    kind: 'ClusterRoleBinding',
    metadata: shared,
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name },
    subjects: [{ kind: 'ServiceAccount', name, namespace: name }],
  },
  THEIR_DAEMON_SET,
];

const admission = (kind: string, spec: object) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind,
  metadata: { name: POLICY_SWITCH.name },
  spec,
});

/** The API server takes a second to see a new policy. So the policy is always there, and its parameter turns it on. */
export const ADMISSION_POLICY = [
  admission('ValidatingAdmissionPolicy', {
    paramKind: { apiVersion: 'v1', kind: 'ConfigMap' },
    matchConstraints: {
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
    },
    validations: [
      {
        expression: `'${REQUIRED_LABEL}' in object.metadata.?labels.orValue({})`,
        message: `Every pod needs the label ${REQUIRED_LABEL}.`,
      },
    ],
  }),
  admission('ValidatingAdmissionPolicyBinding', {
    policyName: POLICY_SWITCH.name,
    paramRef: { ...POLICY_SWITCH, parameterNotFoundAction: 'Allow' },
    validationActions: ['Deny'],
  }),
];

/** Any new claim may get this volume, so even a claim that a run has only just made stands for data. */
export const OLD_VOLUME = {
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  metadata: { name: 'old-data' },
  spec: { accessModes: ['ReadWriteOnce'], capacity: { storage: '1Gi' }, hostPath: { path: '/data' } },
};
