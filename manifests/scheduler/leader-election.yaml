# Only with more than one replica.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: topology-aware-scheduler-leader-elect
  namespace: tas-scheduler
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nrtmatch-scheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: topology-aware-scheduler-leader-elect
  namespace: tas-scheduler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: topology-aware-scheduler-leader-elect
subjects:
  - kind: ServiceAccount
    name: topology-aware-scheduler
    namespace: tas-scheduler
