apiVersion: v1
kind: ServiceAccount
metadata:
  name: rte
  namespace: tas-topology-updater
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rte
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, create, update, patch]
  # To make the Node the owner of its topology object, and to see its resources change.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rte
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rte
subjects:
  - kind: ServiceAccount
    name: rte
    namespace: tas-topology-updater
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rte
  namespace: tas-topology-updater
rules:
  # To set the readiness gates on its own pod.
  - apiGroups: ['']
    resources: [pods]
    verbs: [get]
  - apiGroups: ['']
    resources: [pods/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rte
  namespace: tas-topology-updater
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: rte
subjects:
  - kind: ServiceAccount
    name: rte
    namespace: tas-topology-updater
