# Deploys the stack from inside the cluster. Build the image from the Dockerfile.
apiVersion: v1
kind: ServiceAccount
metadata: { name: tasd-bootstrap, namespace: kube-system }
---
# For less, use "tasd rbac deploy -f tasd.yaml --service-account kube-system/tasd-bootstrap".
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: tasd-bootstrap }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin }
subjects: [{ kind: ServiceAccount, name: tasd-bootstrap, namespace: kube-system }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: tasd-bootstrap, namespace: kube-system }
data:
  tasd.yaml: |
    apiVersion: tasd/v1
    kind: Config
---
apiVersion: batch/v1
kind: Job
metadata: { name: tasd-bootstrap, namespace: kube-system }
spec:
  # A rerun converges, so a failure is simply tried again.
  backoffLimit: 4
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      serviceAccountName: tasd-bootstrap
      restartPolicy: Never
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: tasd
          image: registry.example.com/tasd:0.2.0
          args: [deploy, --wait, --config=/config/tasd.yaml]
          volumeMounts: [{ name: config, mountPath: /config, readOnly: true }]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes: [{ name: config, configMap: { name: tasd-bootstrap } }]
