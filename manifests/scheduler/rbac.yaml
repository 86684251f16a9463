apiVersion: v1
kind: ServiceAccount
metadata:
  name: topology-aware-scheduler
  namespace: tas-scheduler
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: topology-aware-scheduler
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch]
  # The rest is what any kube-scheduler needs.
  - apiGroups: ['']
    resources: [nodes, namespaces, services, replicationcontrollers]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: ['']
    resources: [bindings, pods/binding]
    verbs: [create]
  - apiGroups: ['']
    resources: [pods/status]
    verbs: [patch, update]
  - apiGroups: ['']
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch, patch, update]
  - apiGroups: ['', events.k8s.io]
    resources: [events]
    verbs: [create, patch, update]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities]
    verbs: [get, list, watch]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # Each rule from here on is left out for a scheduler too old to use it.
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceslices]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/status]
    verbs: [patch, update]
  - apiGroups: ['']
    resources: [pods/finalizers]
    verbs: [update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding]
    verbs: [patch, update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create, delete]
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: topology-aware-scheduler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: topology-aware-scheduler
subjects:
  - kind: ServiceAccount
    name: topology-aware-scheduler
    namespace: tas-scheduler
---
# Lets the scheduler's HTTPS port check its clients.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: topology-aware-scheduler-as-kube-scheduler
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - kind: ServiceAccount
    name: topology-aware-scheduler
    namespace: tas-scheduler
