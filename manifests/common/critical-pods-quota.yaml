# Outside kube-system, GKE admits pods of a critical priority class only under a quota that names it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: resource-topology-exporter-critical-pods
  namespace: tas-topology-updater
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical, system-cluster-critical]
