apiVersion: v1
kind: ServiceAccount
metadata:
  name: tas-nfd-topology-updater
  namespace: tas-nfd
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tas-nfd-topology-updater
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, create, update, patch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch]
  # To make its Namespace the owner of the topology objects.
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get]
  # To wait for the CRD instead of exiting.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [noderesourcetopologies.topology.node.k8s.io]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tas-nfd-topology-updater
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tas-nfd-topology-updater
subjects:
  - kind: ServiceAccount
    name: tas-nfd-topology-updater
    namespace: tas-nfd
