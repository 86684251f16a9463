# Runs "tasd status" in the cluster, for Prometheus to scrape. Build the image from the Dockerfile.
apiVersion: v1
kind: Namespace
metadata:
  name: tasd-monitoring
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: tasd-status, namespace: tasd-monitoring }
---
# The rules of "tasd rbac status --skip-kubelets". Extras of other kinds need more: pass your config to that command.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: tasd-status }
rules:
  - { apiGroups: [''], resources: [configmaps], verbs: [get] }
  - { apiGroups: [''], resources: [namespaces], verbs: [get] }
  - { apiGroups: [''], resources: [nodes], verbs: [list] }
  - { apiGroups: [''], resources: [pods], verbs: [list] }
  - { apiGroups: [''], resources: [resourcequotas], verbs: [get] }
  - { apiGroups: [''], resources: [serviceaccounts], verbs: [get, list] }
  - { apiGroups: [''], resources: [services], verbs: [get] }
  - { apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list] }
  - { apiGroups: [apps], resources: [daemonsets], verbs: [get, list] }
  - { apiGroups: [apps], resources: [deployments], verbs: [get, list] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get] }
  - { apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigs], verbs: [get] }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get] }
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], verbs: [get] }
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [get] }
  - { apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [get] }
  - { apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [get] }
  - { apiGroups: [security.openshift.io], resources: [securitycontextconstraints], verbs: [get] }
  - { apiGroups: [topology.node.k8s.io], resources: [noderesourcetopologies], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: tasd-status }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tasd-status }
subjects: [{ kind: ServiceAccount, name: tasd-status, namespace: tasd-monitoring }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tasd-status, namespace: tasd-monitoring }
spec:
  selector:
    matchLabels: { app: tasd-status }
  template:
    metadata:
      labels: { app: tasd-status }
    spec:
      serviceAccountName: tasd-status
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: tasd
          image: registry.example.com/tasd:0.2.0
          args: [status, --skip-kubelets, --timeout=2m, '--serve=:9090']
          ports: [{ name: metrics, containerPort: 9090 }]
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 384Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: tasd-status
  namespace: tasd-monitoring
  labels: { app: tasd-status }
spec:
  clusterIP: None
  selector: { app: tasd-status }
  ports: [{ name: metrics, port: 9090 }]
